#pragma once

#include "runtime/engines/mcmc/conditionals/common.hpp"

// Slice sampling by shrinkage (Neal 2003), from a window whose width is tuned in the burn-in.
namespace sepset::continuous::conditionals {

// For variables of any support, which are ascending and feed no recursion.
void add_slices(TermIndex& index, std::span<const VarId> variables, Updates& updates);
// For the parents of each of the index's recursions.
void add_recursion_slices(TermIndex& index, Updates& updates);

}  // namespace sepset::continuous::conditionals
