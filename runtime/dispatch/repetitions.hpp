#pragma once

#include "runtime/graph/factor_graph.hpp"
#include "runtime/options.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/task.hpp"

// Filtering and ranking for the engines that have no way of their own: as many plain tasks.
namespace sepset {

// The runs of an engine for one task, times the graph's factors.
inline constexpr double kMostRepeatedFactors = 5e7;

// One run for each step, on the factors that have arrived. In stepwise.cpp.
Solution filter_stepwise(const FactorGraph& graph, const Task& task, const Engine& engine,
                         const Context& context);

// Lawler's (1972) partition. The states that are left after x fall into parts: part i agrees with x
// on the targets before the i-th, and differs on that. The best of all parts' optima comes next.
// The answer is exact if the engine's proofs and bounds leave no doubt. In partitioning.cpp.
Solution rank_by_partitioning(const FactorGraph& graph, const Task& task, const Engine& engine,
                              const Context& context);
// Its refusal, if it would take too many runs.
std::optional<NoAnswer> refusal_to_partition(const FactorGraph& graph, const Task& task);

}  // namespace sepset
