#pragma once

#include <optional>
#include <span>

#include "runtime/graph/subgraph.hpp"
#include "runtime/support/lists.hpp"

namespace sepset {

// The connected parts of a graph's free variables, numbered by their first variable. The weight of
// a state is exp(-constant_energy()) times the parts' weights.
class Components {
 public:
  // No value if there are fewer than two.
  static std::optional<Components> of(const FactorGraph& graph);

  [[nodiscard]] std::size_t size() const { return variables_.size(); }
  // Both ascending.
  [[nodiscard]] std::span<const VarId> variables(std::size_t part) const {
    return variables_[part];
  }
  [[nodiscard]] std::span<const FactorRef> factors(std::size_t part) const {
    return factors_[part];
  }
  // The graph's own and that of the factors in no part, which may make it +inf.
  [[nodiscard]] double constant_energy() const { return constant_energy_; }

 private:
  Components(const FactorGraph& graph, std::span<const VarId> part_of, std::size_t count);

  Lists variables_;
  ListsOf<FactorRef, std::size_t> factors_;
  double constant_energy_ = 0;
};

// Whether the factors join the free variables in a cycle.
bool has_loops(const FactorGraph& graph);

}  // namespace sepset
