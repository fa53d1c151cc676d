#pragma once

#include "runtime/graph/factor_graph.hpp"
#include "runtime/options.hpp"
#include "runtime/support/context.hpp"
#include "runtime/task.hpp"

namespace sepset {

// Generalized belief propagation between the clusters of a join graph: the messages of
// exact::Propagation under Rule::estimate. Answers marginals and log_z, exactly if no bucket is
// split.
Solution solve_gbp(const FactorGraph& graph, const Task& task, const GbpOptions& options,
                   const Context& context);

}  // namespace sepset
