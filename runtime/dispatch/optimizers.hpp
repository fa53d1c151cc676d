#pragma once

#include "runtime/graph/factor_graph.hpp"
#include "runtime/options.hpp"
#include "runtime/support/context.hpp"
#include "runtime/task.hpp"

namespace sepset {

// How a `map` is put to engines that can only maximize over every variable.

// The number of declared variables that are free, in some factor, and not targets.
std::size_t count_to_sum_out(const FactorGraph& graph, const VarRanges& targets);
// Whether there are any, or noisy helpers.
bool leaves_sums(const FactorGraph& graph, const VarRanges& targets);

// Turns a state of every variable into the answer for `targets`. The energy is recomputed with
// the other variables summed out, and claims are dropped that held only for their maximum.
Solution project_map(const FactorGraph& graph, const VarRanges& targets, Solution full,
                     const Context& context);

// The engine `search`, which also sums out what is not a target.
std::vector<Solution> solve_search(const FactorGraph& graph, std::span<const Task> tasks,
                                   const SearchOptions& options, const Context& context);

// What `auto` does for a map that is too wide for exact elimination.
Solution optimize(const FactorGraph& whole, const Task& task, double effort,
                  const Context& context);

// The best mix of optimizers for a state of every variable.
Solution minimize_energy(const FactorGraph& graph, double effort, const Context& context);
// The name of the engine that minimize_energy would lead with.
std::string_view choose_minimizer(const FactorGraph& graph, double effort, const Context& context);
// The name of an answer that `engine` began and `search` took further.
std::string_view with_search(std::string_view engine);

}  // namespace sepset
