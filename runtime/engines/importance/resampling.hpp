#pragma once

#include <optional>

#include "runtime/graph/factor_graph.hpp"
#include "runtime/support/context.hpp"
#include "runtime/task.hpp"

namespace sepset::importance {

// A sample by importance resampling: a few draws from each of many populations of particles. They
// are near the posterior if the populations agree on Z. No value if they do not, within `work`.
std::optional<Solution> draw_by_resampling(const FactorGraph& graph, const Task& task, double work,
                                           const Context& context);

}  // namespace sepset::importance
