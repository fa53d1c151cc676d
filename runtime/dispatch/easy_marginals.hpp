#pragma once

#include "runtime/graph/factor_graph.hpp"
#include "runtime/support/context.hpp"
#include "runtime/task.hpp"

// The quick way to marginals, where a few Gibbs chains are check enough on belief propagation.
namespace sepset {

// Whether marginals are asked with no more than the usual effort, of a model in which
// no mode can hide from the chains: a grid, or one with weak couplings.
bool looks_easy(const FactorGraph& graph, const Task& task, double effort, const Context& context);

// BP's marginals, with the error that the chains leave open. No value unless they bear them out.
std::optional<Solution> checked_beliefs(const FactorGraph& graph, const Task& task, double effort,
                                        const Context& context);

// For an image, where nothing slower follows: the beliefs in a few variables give way to brief
// chains that do not bear them out, or are put in doubt if those do not converge. On an Ising or
// Potts model with a weak field, any number of beliefs give way to chains that contradict them.
Solution check_few_beliefs(Solution beliefs, const FactorGraph& graph, const Task& task,
                           double effort, const Context& context);

// Of the usual chains, in about nanoseconds; and whether that is little.
double work_of_gibbs(const FactorGraph& graph, const Context& context);
bool samples_briefly(const FactorGraph& graph, double effort, const Context& context);
// Of the same chains with cluster moves, on a grid.
double work_of_cluster_moves(const FactorGraph& graph);

}  // namespace sepset
