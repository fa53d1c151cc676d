#pragma once

#include <memory>

#include "runtime/options.hpp"
#include "runtime/pairwise/model.hpp"
#include "runtime/pairwise/shortlist.hpp"
#include "runtime/task.hpp"

namespace sepset {

// Sequential tree-reweighted message passing (Kolmogorov 2006), with one message per edge that each
// pass turns round. A pass visits the nodes in order. With B = unary + the messages on p's edges,
// it replaces the message m on each edge to a node yet to come by
//   m'(b) = min_a (g B(a) - m(a) + V(a, b)) - shift,   where `shift` makes the least m' zero,
// for shares g that add up to at most 1. Whatever the messages were, every energy is then at least
//   the sum of all shifts + the sum over nodes of (1 - their shares) min B.
// Answers map on a pairwise model, with a state of every variable and that bound.
Solution solve_trws(const FactorGraph& graph, const Task& task, const TrwsOptions& options,
                    const Context& context);

namespace pairwise {

// What a pair of passes does beside passing messages.
struct Iteration {
  // Unless it is empty, each node in turn takes the label that is best given the labels before it
  // and the messages after it. It then fills `shortlist` too, if there is one.
  std::span<State> labels;
  Shortlist* shortlist = nullptr;
  // Each message m first becomes m + momentum (m - anchor), and m becomes its anchor. From -1 to 1,
  // and 0 the first time. Only after reserve_anchors().
  std::optional<double> momentum;
  // From 0 to 1, which raises the shares g to 1 as in belief propagation. Above 0 the bound is
  // void. Only on a vectorized grid.
  double sharpness = 0;
};

class MessagePasses {
 public:
  virtual ~MessagePasses() = default;

  // A backward and a forward pass. Returns a lower bound that allows for rounding, or no value if
  // it was stopped.
  virtual std::optional<double> iterate(const Iteration& iteration) = 0;
  // False if the passes have no momentum, or no room for it.
  virtual bool reserve_anchors() { return false; }
  // The bound, raised to the next value that an energy can have where those lie a known step apart.
  [[nodiscard]] virtual double round_up(double bound) const = 0;
  // In units of about a nanosecond of one core.
  [[nodiscard]] virtual double work_per_iteration() const = 0;
};

// In double precision.
std::unique_ptr<MessagePasses> scalar_passes(const Model& model, const Context& context);
// Vectorized and threaded, in fixed point. Null where that does not suit the lattice.
std::unique_ptr<MessagePasses> grid_passes(const Lattice& lattice, const Context& context);

// The graph's start, or no labels if it has none.
Incumbent starting_incumbent(const Model& model, const FactorGraph& graph, const Context& context);

class Trws {
 public:
  Trws(const Model& model, const Context& context);

  // Runs a few more iterations, but not past `limit` in all, and offers the last one's labels.
  void advance(Incumbent& best, std::size_t limit, Shortlist* shortlist = nullptr);

  // Runs `steps` more iterations, and reads no labels.
  void raise_bound(Incumbent& best, std::size_t steps) { iterate(best, steps, false, nullptr); }
  // From now on the messages gather momentum. The bound then rises in fewer iterations, though not
  // in each one. False, and no change, unless the grid is vectorized and there is room.
  bool accelerate() { return accelerated_ = passes_->reserve_anchors(); }
  // After accelerate(): `steps` iterations that turn into belief propagation by degrees, which
  // settles the near ties that spoil the labels of TRW-S. Offers the result. Later iterations go on
  // as if these had not been, and iterations() leaves them out.
  void sharpen(Incumbent& best, std::size_t steps);

  [[nodiscard]] std::size_t iterations() const { return iterations_; }
  [[nodiscard]] double work_per_iteration() const { return passes_->work_per_iteration(); }
  // Whether the bound has all but stopped rising, next to how far it has come.
  [[nodiscard]] bool converged() const;
  // A guess at how much further it will rise.
  [[nodiscard]] double promise() const { return rise_ * static_cast<double>(iterations_) / 2; }
  [[nodiscard]] bool vectorized() const { return vectorized_; }

 private:
  void iterate(Incumbent& best, std::size_t steps, bool decode, Shortlist* shortlist);
  std::optional<double> next_momentum();

  const Model& model_;
  const Context& context_;
  std::unique_ptr<MessagePasses> passes_;
  Labels decoded_;
  std::size_t iterations_ = 0;
  double bound_ = -kInfinity;  // before any rounding up
  double first_bound_ = -kInfinity;
  double rise_ = kInfinity;  // per iteration, of late
  std::size_t calm_ = 0;     // iterations since the bound last rose by much
  bool vectorized_ = false;
  bool accelerated_ = false;
  bool sharpened_ = false;       // the anchors hold the messages to go on from
  std::size_t run_ = 0;          // iterations since the momentum was last dropped
  double latest_ = -kInfinity;   // the last iteration's bound
  double at_leap_ = -kInfinity;  // that before the last step with momentum
};

}  // namespace pairwise
}  // namespace sepset
