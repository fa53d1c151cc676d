#pragma once

#include <optional>
#include <string_view>

#include "runtime/graph/factor_graph.hpp"
#include "runtime/support/context.hpp"
#include "runtime/task.hpp"

// For the engines that work on whole tables, and are exact on a narrow graph.
namespace sepset {

// Whether writing out the sparse tables would by itself be most of the work.
bool has_long_runs(const FactorGraph& graph);

// If so, and the graph is narrow: the exact answer from the runs, in the name of `engine`.
std::optional<Solution> eliminate_runs(const FactorGraph& graph, const Task& task,
                                       std::string_view engine, const Context& context);

}  // namespace sepset
