#pragma once

#include "runtime/engines/search/cliques.hpp"

namespace sepset::search {

// A lower bound by soft local consistency. Energy is moved from the factors to their variables, and
// from those to the bound, in ways that change no state's total:
//   energy(x) >= bound + sum_v cost_v(x_v) + sum_f residual_f(x_f),  every term at least 0.
// Each step moves all that one factor can give (MPLP++; Tourani et al. 2018), which is coordinate
// ascent on the dual of the linear relaxation. A clique of exclusions has a Lagrange multiplier.
// A state whose cost takes the bound to the incumbent's cutoff is removed. A call that returns
// false has shown that no better state is left, and leaves the caller to undo.
class Dual {
 public:
  Dual(const ReducedGraph& graph, const Incumbent& best, Meter& meter);

  [[nodiscard]] double bound() const { return values_[0]; }
  // +inf for a state that is removed.
  [[nodiscard]] std::span<const double> costs(VarId v) const {
    return {&values_[variable_at(v) + 1], static_cast<std::size_t>(graph_.states(v))};
  }
  [[nodiscard]] State size(VarId v) const { return static_cast<State>(values_[variable_at(v)]); }
  [[nodiscard]] double residual(std::uint32_t f, std::size_t entry) const;
  // The variables of the step that last returned false.
  [[nodiscard]] std::span<const VarId> culprits() const { return culprits_; }

  // Energy that flows onwards crosses a chain in one pass. Spread evenly, it shows in every cost.
  enum class Flow : std::uint8_t { onwards, even };

  // A step for every term, backwards and forwards. Above temperature 0 it maximizes a smoothed
  // bound, whose ascent does not get stuck on ties.
  bool sweep(double temperature, Flow flow);
  // Keeps only, or removes, a state of a variable. Follow with propagate().
  bool decide(Choice choice, bool keep);
  // Steps outwards from what has changed, while states go or the bound rises fast.
  bool propagate();

  // From the first mark on, changes can be undone.
  std::size_t mark();
  void undo(std::size_t mark);

 private:
  struct Axis {
    VarId variable;
    std::size_t shifts;  // in values_
    std::size_t first;   // in live_
    std::size_t count;
    std::size_t stride;  // in the factor's table
  };
  struct Saved {
    std::size_t first;
    std::size_t count;
  };

  [[nodiscard]] std::size_t variable_at(VarId v) const { return 1 + v + graph_.first_state[v]; }
  [[nodiscard]] double room() const { return best_.cutoff() - bound(); }
  double* edit(std::size_t block, std::size_t first, std::size_t count);
  double* edit_costs(VarId v);

  template <class Visit>
  void for_each_variable(Index term, Visit visit) const;
  bool step(Index turn, double temperature);
  bool step_factor(std::uint32_t f, double temperature);
  void gather(std::uint32_t f);
  void gather_tuples(std::uint32_t f);
  template <class Visit>
  void along_axis(std::size_t axis, Visit visit);
  void take_share(std::size_t axis, double share, double temperature, double most);
  void share_out(double temperature);
  bool step_clique(Index clique, double temperature);
  // Moves v's least cost to the bound, removes states, and wakes v's terms if need be.
  bool settle(VarId v, double change);
  bool drain();

  const ReducedGraph& graph_;
  const Incumbent& best_;
  Meter& meter_;
  Exclusions exclusions_;
  // The terms are the factors and then the cliques. Each has its turn in a pass.
  std::vector<Index> order_;
  Lists turns_;  // per variable, ascending

  // The bound. For each variable its size and costs. For each factor whether it has given all, and
  // what it has given to each state of each variable. For each clique its multiplier.
  std::vector<double> values_;
  std::vector<std::size_t> term_at_;  // per term, and an end
  std::vector<Saved> trail_;
  std::vector<double> old_values_;
  std::vector<std::uint64_t> saved_in_;  // per variable and then per term: the epoch
  std::uint64_t epoch_ = 0;
  std::size_t marks_ = 0;

  std::vector<std::uint64_t> waiting_;  // a bit per turn
  Index turn_ = 0;
  Flow flow_ = Flow::onwards;
  double notable_ = kInfinity;  // a change of cost that wakes the neighbours
  bool backwards_ = false;
  std::vector<VarId> culprits_;

  // Of the factor at hand: its table over the live states, with their costs added in.
  std::vector<Axis> axes_;
  States live_;
  std::vector<double> cells_;
  bool listed_ = false;               // the cells are only its allowed tuples
  std::vector<std::size_t> offsets_;  // per cell: its entry, or if listed its place on each axis
  std::vector<Index> places_;
  std::vector<double> taken_;  // per entry of live_
  std::vector<double> least_;
  std::vector<double> sums_;
};

}  // namespace sepset::search
