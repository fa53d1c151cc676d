#pragma once

#include "runtime/graph/factor_graph.hpp"
#include "runtime/support/context.hpp"
#include "runtime/task.hpp"

namespace sepset {

// What `auto` does for any task but a map, on a graph that is too wide for the junction tree.
Solution approximate_sums(const FactorGraph& whole, const Task& task, double effort,
                          const Context& context);
// The engine that it counts on. Another may prove better, or exact.
std::string_view choose_for_sums(const FactorGraph& whole, const Task& task, double effort,
                                 const Context& context);

}  // namespace sepset
