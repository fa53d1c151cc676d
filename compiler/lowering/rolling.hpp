#pragma once

#include "compiler/lowering/box_search.hpp"
#include "runtime/support/context.hpp"

namespace sepset::semantics {

inline constexpr std::size_t kLongList = 32;

inline bool is_long_list(const Node& node) {
  return node.op == Op::choose && node.operands.size() > kLongList;
}

// `[f(x, k) for k in ...][y]` is written out with a formula for each k, all of which are evaluated
// at each entry. This makes it the one formula f(x, y) again. The sums and extremes over such a
// list, which normalize it, are worked out once for each state of the axes that they depend on.
// A sum that depends on more, such as the instance, keeps the few items that differ from the rest.
Scalar with_lists_rolled(Arena& arena, Scalar formula, const Space& space, const Context& context,
                         BoxSearch::Given given = nothing_given);

}  // namespace sepset::semantics
