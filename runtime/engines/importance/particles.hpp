#pragma once

#include "runtime/elimination/join_graph/propagation.hpp"
#include "runtime/engines/importance/replicates.hpp"

namespace sepset::importance {

// Sequential importance sampling with resampling (Doucet, de Freitas and Gordon 2001) down a join
// graph. From the roots, each variable is drawn in proportion to exp(the sum of its clusters'
// tables), so the messages look ahead to the variables that are still to come. At a split bucket
// the weight is multiplied by that sum over the product of the bucket's messages. Settled buckets
// are summed exactly, and drawn only if they are asked about.
class Particles {
 public:
  using Small = std::uint16_t;  // a state
  static constexpr State kMostStates = 0xffff;

  // Borrows `proposal`, which has to be finished before a run. Throws NoAnswer (too_large) if a
  // variable has too many states.
  Particles(const exact::Propagation& proposal, const exact::Cells& cells);

  // For each particle: about nanoseconds, and bytes.
  [[nodiscard]] double work() const { return work_; }
  [[nodiscard]] double bytes() const { return bytes_; }

  [[nodiscard]] Replicate run(std::size_t count, Random random, const Context& context) const;
  // For cells that hold every variable: `kept` states of equal weight, from `count` particles.
  // Returns ln Z; if that is -inf, there are none.
  double draw(std::size_t count, std::size_t kept, std::vector<std::vector<State>>& states,
              Random random, const Context& context) const;

 private:
  class Population;

  const exact::Propagation& proposal_;
  const exact::JoinGraph& graph_;
  const exact::Cells& cells_;
  std::vector<Index> steps_;  // buckets, in the order of drawing
  std::size_t weighed_steps_ = 0;
  std::vector<Index> step_of_;   // per bucket
  std::vector<Index> last_use_;  // per step: the last that reads its variable, or kNone
  Lists ends_;                   // per step: the steps whose last use it is
  double work_ = 0;
  double bytes_ = 0;
};

// A join graph with its messages passed, ready to draw from. It borrows the model and the cells.
class Proposal {
 public:
  Proposal(const exact::LogModel& model, const exact::Cells& cells, exact::JoinGraph graph,
           exact::Propagation::Rule rule, std::size_t iterations, const Context& context,
           std::span<const State> mode = {});

  // Under Rule::bound, at least ln Z. Under Rule::near_mode, at most.
  [[nodiscard]] double least_value() const { return least_value_; }
  [[nodiscard]] double work() const { return graph_.work(); }  // of one iteration
  [[nodiscard]] bool is_exact() const { return graph_.is_exact(); }
  // For marginals, under Rule::estimate or if exact.
  [[nodiscard]] const Buffer<double>& beliefs() const { return beliefs_; }
  [[nodiscard]] const Particles& particles() const { return particles_; }
  // From `count` particles, or else as many as the work allows.
  [[nodiscard]] std::optional<Estimate> estimate(double work, std::optional<std::size_t> count,
                                                 Random random, const Context& context) const;

 private:
  const exact::Cells& cells_;
  exact::JoinGraph graph_;
  exact::Propagation propagation_;
  Particles particles_;
  double least_value_;
  Buffer<double> beliefs_;
};

}  // namespace sepset::importance
