#pragma once

#include "runtime/engines/exact/tree/calibration.hpp"

namespace sepset::exact {

// The `count` best states, after one collect() that maximized (Nilsson 1998). From the roots down,
// a state is a choice at each node, and its energy exceeds the least by the sum of the regrets
//   ln(weight of the best choice there / weight of its own).
// A state that last departs from the best choice at some node is followed by those that take the
// next choice there, or depart at a later node too. So each state costs one pass, over no clique
// whole. Sets `positions` and calls found(regret) for each, in order.
void rank_states(const Calibration& calibration, std::size_t count, std::span<State> positions,
                 const Context& context, FunctionRef<void(double)> found);

}  // namespace sepset::exact
