#pragma once

#include "runtime/engines/exact/reduction/compact.hpp"
#include "runtime/options.hpp"

namespace sepset {

// Z = the sum over the states of a variable of Z given that state. It trades time for memory: by a
// cutset if few variables make the junction tree fit, else by a search that follows the zeros.
// Answers marginals, joint and log_z exactly, or throws NoAnswer (too_large) once its work is
// spent.
Solution solve_conditioning(const FactorGraph& graph, const Task& task,
                            const ConditioningOptions& options, const Context& context);

// The two methods, within about `work` nanoseconds. They throw NoAnswer if stopped or impossible.
std::optional<Solution> condition_on_cutset(const exact::Compact& problem,
                                            std::span<const Index> order, double work,
                                            const Context& context);
std::optional<Solution> condition_by_search(const exact::Compact& problem, double work,
                                            const Context& context);

}  // namespace sepset
