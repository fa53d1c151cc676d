#pragma once

#include "runtime/graph/factor_graph.hpp"
#include "runtime/options.hpp"
#include "runtime/support/context.hpp"
#include "runtime/task.hpp"

namespace sepset {

// The work of the default effort, in units of about a nanosecond.
inline constexpr double kSearchWork = 8e9;

// The least of energy(x), between two sides that close in on it. From below come soft local
// consistency and branch and bound. From above come annealing, large neighbourhoods that are solved
// exactly, and the recombination of their results. Gives a state of every variable, a lower bound,
// and a proof if the two meet. `start` may have another engine's states and bound.
Solution search_from(const FactorGraph& graph, const Solution& start, double effort,
                     const Context& context);

// Marginal MAP: the least of  -ln sum_y weight(x, y)  over the targets x, from `start`, which has
// their states and that energy. Some targets at a time are chosen exactly, given the others. The
// bound sums out all but some, since a sum is at least its largest term. In marginal_map.cpp.
Solution search_marginal_map(const FactorGraph& graph, const VarRanges& targets, Solution start,
                             double effort, const Context& context);

}  // namespace sepset
