#pragma once

#include "runtime/elimination/tables/contraction.hpp"
#include "runtime/engines/exact/tree/potentials.hpp"
#include "runtime/support/random.hpp"

namespace sepset::exact {

// One run of a plan, with its own messages (Jensen, Lauritzen and Olesen 1990):
//   collect     m(separator) = sum or max of the product of the node's inputs
//   distribute  m(separator) = posterior(separator) / m(separator)
// It computes on weights, and starts again on logarithms if a number leaves the range of a double.
class Calibration {
 public:
  Calibration(const Problem& problem, const Plan& plan, const Potentials& potentials,
              const Context& context);

  // `position` is in the variable's domain, or kFree.
  void observe(Index indicator, State position) {
    if (std::exchange(evidence_[indicator], position) != position) changed_[indicator] = 1;
  }

  // Returns ln of the sum or maximum, -inf if that is 0. `maximize_all` overrides the plan.
  double collect(bool maximize_all = false);
  // After collect(), the same for one tree, up to a constant; no other tree's may be -inf. Only
  // the nodes above changed evidence run again, and their cost in entries is added to `work`.
  double recollect(Plan::Range tree, double& work);

  // After collect(), these set a position for each variable that was maximized; or draw one for
  // every variable, which threads may do at the same time.
  void decode(std::span<State> positions) const;
  void draw(const Random& random, std::span<State> positions) const;
  // The same as decode(), but choose(node, weights) picks among the joint states of what a node
  // maximized, given the choices before. Nodes come in falling order; weights are on scale().
  void decode(std::span<State> positions,
              FunctionRef<std::size_t(Index, std::span<const double>)> choose) const;
  [[nodiscard]] Scale scale() const { return scale_; }

  // After a collect() that summed everything, whose messages it uses up.
  void distribute();
  // Proportional to the posterior, with the variables in the plan's order of speed.
  [[nodiscard]] const double* query(Index which) const {
    return &memory_[plan_.own_tables[problem_.indicators + which]];
  }

 private:
  [[nodiscard]] const double* table_of(const Operand& operand) const {
    return (operand.kind == Operand::Kind::factor ? loaded_->values : memory_).data() +
           operand.table;
  }
  void set_indicator(Index indicator);
  [[nodiscard]] long double log_value(Plan::Range nodes) const;
  void run_range(Plan::Range range, bool inwards);
  void run_pass(bool inwards);
  [[nodiscard]] Contraction contraction_of(const Node& node) const;
  void contract(const Node& node, const Contraction& contraction, Workspace& workspace);
  void collect_node(Index n, Workspace& workspace);
  void distribute_node(Index n, Workspace& workspace);
  // In decoding.cpp, with the methods that call it.
  template <class Choose>
  void trace_back(bool only_maximized, std::span<State> positions, Choose choose) const;

  const Problem& problem_;
  const Plan& plan_;
  const Potentials& potentials_;
  const Context& context_;
  WorkspacePool workspaces_;
  Scale scale_ = Scale::linear;
  const Potentials::Loaded* loaded_ = nullptr;
  bool maximize_all_ = false;
  long double log_shift_ = 0;  // keeps recollect()'s constant when the scale changes
  std::vector<State> evidence_;
  Flags changed_;  // per indicator: since its table was set
  Buffer<double> memory_;
  Buffer<double> divisors_;  // per node: what its message was divided by
};

// The position that a uniform number in [0, 1) falls on. It never has weight 0, unless all do.
std::size_t pick_weighted(std::span<const double> weights, double uniform);

}  // namespace sepset::exact
