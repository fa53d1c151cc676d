#pragma once

#include "compiler/lowering/part.hpp"

namespace sepset::semantics {

// Adds a hidden child whose distribution is chosen among different parents as a chain of
// conditionals, so that a Bayesian network stays one. A helper s is the number of the branch.
// Helper k follows branch k if s = k, and otherwise copies helper k - 1; the last is the child.
// False, with nothing added, where that is no gain.
bool add_multiplexer(Part& part, const Slice& slice);

}  // namespace sepset::semantics
