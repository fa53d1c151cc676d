#pragma once

#include "compiler/lowering/part.hpp"

namespace sepset::semantics {

// Adds a slice as fewer or smaller tables: one for each branch of what
// chooses among variables, and one for all the instances with the same free variables and no free
// child. False, with nothing added, where neither is a gain.
bool add_compactly(Part& part, const Slice& slice);

// Whether a term has thresholds, whose tables shrink if the graph already has their order.
bool profits_from_waiting(const Term& term, const GraphBuilder& builder);

}  // namespace sepset::semantics
