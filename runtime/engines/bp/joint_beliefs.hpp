#pragma once

#include <span>

#include "runtime/graph/subgraph.hpp"
#include "runtime/support/lists.hpp"

namespace sepset {

// The beliefs of a few variables together, from those of each alone. At a fixed point of belief
// propagation, a factor's belief is
//   b(x) = f(x) * product over v of n[v -> f](x_v),
// which is the one table of that form with the variables' beliefs as its marginals. Iterative
// proportional fitting finds it, so it needs no message from the engine.
class JointBeliefs {
 public:
  enum class Found : std::uint8_t { settled, unsettled, no_factor };

  // What one thread reuses.
  struct Scratch {
    std::vector<VarId> host;
    Buffer<double> table;
    Buffer<double> sums;
    std::vector<State> states;
  };

  // `beliefs` has every variable's, back to back. Borrows both. Only `exact` beliefs are worth
  // fitting to the last digits.
  JointBeliefs(const FactorGraph& graph, std::span<const double> beliefs, bool exact);

  // Writes the table of `scope`, last variable fastest, if some factor holds those that are in
  // doubt.
  Found joint(std::span<const VarId> scope, std::span<double> out, Scratch& scratch) const;
  // The table that they would have if they were independent.
  void product(std::span<const VarId> scope, std::span<double> out) const;

 private:
  [[nodiscard]] std::span<const double> belief(VarId v) const {
    return beliefs_.subspan(starts_[v], starts_[v + 1] - starts_[v]);
  }
  [[nodiscard]] bool holds(std::span<const VarId> outer, std::span<const VarId> inner) const;
  // The entry of a table over `scope`, where the host's variables have the scratch's states.
  [[nodiscard]] std::size_t entry_at(std::span<const VarId> scope, const Scratch& scratch) const;
  void advance(Scratch& scratch) const;
  void multiply_factors(Scratch& scratch) const;
  bool fit(Scratch& scratch) const;

  const FactorGraph& graph_;
  std::span<const double> beliefs_;
  bool exact_;
  Buffer<std::size_t> starts_;
  std::vector<State> certain_;      // per variable: the state that has all its belief, or kFree
  std::vector<FactorRef> factors_;  // those of several variables
  Lists scopes_;
  Lists factors_of_;
};

}  // namespace sepset
