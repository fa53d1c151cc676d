#pragma once

#include "runtime/graph/factor_graph.hpp"
#include "runtime/options.hpp"
#include "runtime/reduced_graph/moves.hpp"
#include "runtime/support/context.hpp"
#include "runtime/task.hpp"

namespace sepset {

// Simulated annealing (Geman and Geman 1984): Gibbs sampling from exp(-energy / T), where T falls
// geometrically, or as  C / ln(1 + sweep)  if C is given. Answers map, with the best state of every
// variable it met.
Solution solve_anneal(const FactorGraph& graph, const Task& task, const AnnealOptions& options,
                      const Context& context);

// Annealing that ends early once the moves that zeros call for have taken `most_work`, in units of
// about a nanosecond. They can cost a thousand times what the tables suggest.
Solution anneal_within(const FactorGraph& graph, const AnnealOptions& options, double most_work,
                       const Context& context);

namespace reduced {
// What temperatures are scaled to: for some of the variables, the least that a change from the
// local optimum x costs. Ascending, above 0, and never empty. x is restored.
std::vector<double> cheapest_steps(const ReducedGraph& graph, const Moves& moves,
                                   std::span<State> x);
}  // namespace reduced

}  // namespace sepset
