#pragma once

#include <span>
#include <vector>

#include "compiler/lowering/graph_builder.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::semantics {

// A running total should pass through the model as elimination would: along a strip and not across
// it, and through one series after another. Returns the places in `variables` in a breadth-first
// order, if far fewer of the other terms straddle it than straddle the given order; else nothing.
std::vector<Index> sweep_order(std::span<const VarId> variables, const GraphBuilder& builder);

}  // namespace sepset::semantics
