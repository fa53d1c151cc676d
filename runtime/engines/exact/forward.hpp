#pragma once

#include <optional>

#include "runtime/graph/factor_graph.hpp"
#include "runtime/support/context.hpp"
#include "runtime/task.hpp"

namespace sepset {

// Filtering of a plain hidden Markov chain, which needs no plan:
//   belief_t(j) = likelihood_t(j) * sum over i of belief_{t-1}(i) move_t(i, j), normalized.
// No value for any other graph, or if a step has no weight in range: the junction tree then
// decides.
std::optional<Solution> filter_chain(const FactorGraph& graph, const Task& task,
                                     const Context& context);

}  // namespace sepset
