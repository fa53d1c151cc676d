#pragma once

#include <map>
#include <optional>
#include <vector>

#include "compiler/lowering/branches.hpp"
#include "compiler/lowering/row_sums.hpp"

// A branch such as `first <= t and t < second`. In the order of t, the rows that it takes are a
// stretch, so each entry of its table is a sum over a range, whatever the number of rows.
namespace sepset::semantics {

// The pairs of states that the graph's factors over two variables allow so far.
class AllowedPairs {
 public:
  explicit AllowedPairs(const FactorGraph& graph) : graph_(graph) {}

  // Whether x[state of u] <= y[state of v] in all of them.
  bool keep_order(VarId u, std::span<const Index> x, VarId v, std::span<const Index> y);

 private:
  struct Pair {
    std::vector<std::pair<std::size_t, std::size_t>> factors;  // group and instance
    std::vector<bool> allowed;  // once needed; the later variable is the faster
  };

  const FactorGraph& graph_;
  std::optional<std::map<std::pair<VarId, VarId>, Pair>> pairs_;
};

// Whether the conditions are thresholds on one number of the row, or of the states alone, and the
// value mentions none of their variables.
bool takes_stretch(const Branch& branch, std::span<const Space::Axis> axes);

// The factors that are the product of such a branch over `rows`, which have the same free
// variables. `value` is the branch's. Nothing if a condition fails. Throws as sum_rows does.
std::optional<std::vector<FactorGroup>> stretch_factors(Part& part, const Slice& slice,
                                                        const Branch& branch, const Bound& value,
                                                        std::span<const Space::Axis> axes,
                                                        std::span<const Index> rows,
                                                        AllowedPairs& allowed);

}  // namespace sepset::semantics
