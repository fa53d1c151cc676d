#pragma once

#include "runtime/graph/factor_graph.hpp"
#include "runtime/support/context.hpp"
#include "runtime/task.hpp"

namespace sepset {

// For a graph that only the local engines can take: BP, damped BP and Gibbs sampling in turn, until
// one converges. ln Z gets bounds, and a joint a standard error.
Solution sum_locally(const FactorGraph& graph, const Task& task, double effort,
                     const Context& context);
std::string_view first_local_engine(const FactorGraph& graph, const Task& task);

}  // namespace sepset
