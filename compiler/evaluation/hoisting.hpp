#pragma once

#include "compiler/evaluation/arena.hpp"
#include "runtime/support/context.hpp"

namespace sepset::semantics {

// The same formula for a large table, in which each costly part that depends on only some of the
// axes is read from a table over those. So Binomial(n, p) over y, n and p takes a logarithm for
// each p and a binomial coefficient for each y and n, and not all of these for each entry.
Scalar with_parts_hoisted(Arena& arena, Scalar formula, const Space& space, const Context& context);

}  // namespace sepset::semantics
