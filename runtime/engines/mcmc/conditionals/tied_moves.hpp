#pragma once

#include "runtime/engines/mcmc/conditionals/common.hpp"

namespace sepset::continuous::conditionals {

// Whether some states of its columns may be forbidden while others are not.
bool may_forbid(const Piece& piece, const Density& density);

// Metropolis moves of a few finite variables or counts at once, for where constraints let none move
// alone and they are too many to draw together. They are ascending, and are the recursion's parents
// if there is one.
std::unique_ptr<Update> tied_moves(TermIndex& index, std::span<const VarId> variables,
                                   const Recursion* recursion = nullptr);

}  // namespace sepset::continuous::conditionals
