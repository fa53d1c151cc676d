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
// With bounds on the parameters `given`, a sum that depends on them keeps its items other than 0.
Scalar with_lists_rolled(Arena& arena, Scalar formula, const Space& space, const Context& context,
                         const BoxSearch::Given* given = nullptr);

}  // namespace sepset::semantics
