#pragma once

#include <span>
#include <vector>

#include "runtime/graph/factor_graph.hpp"
#include "runtime/support/context.hpp"

namespace sepset {

// Failure biasing with a defensive mixture. Half the draws come from a network's own posterior p,
// and the others from copies q_k whose rare states are raised. A draw then weighs
//   p(x) / (the sum over k of share_k q_k(x)),
// which is at most 2. Each copy is drawn from exactly, so evidence does not spread the weights.
class Tilting {
 public:
  struct Component {
    FactorGraph graph;
    double share = 1;
    double log_z = 0;
    std::vector<Buffer<double>> log_ratios;  // ln(raised / own), for each raised group's tables
  };

  // Unless `raises`, or without a rare state, the graph is the only component.
  Tilting(const FactorGraph& graph, VarRanges targets, bool raises, const Context& context);

  [[nodiscard]] std::span<const Component> components() const { return components_; }
  // Of a draw: the targets, and then those that only its weight needs.
  [[nodiscard]] const VarRanges& variables() const { return variables_; }
  [[nodiscard]] double weight(std::span<const State> draw) const;

 private:
  void add_component(double forced, double share, const Context& context);
  void place_variables();

  std::vector<Component> components_;
  std::vector<std::size_t> raised_;  // groups
  VarRanges variables_;
  Buffer<std::size_t> places_;  // in a draw, of the scope of each raised factor in turn
};

}  // namespace sepset
