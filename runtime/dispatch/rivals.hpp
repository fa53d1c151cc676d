#pragma once

#include <optional>

#include "runtime/graph/factor_graph.hpp"
#include "runtime/options.hpp"
#include "runtime/support/context.hpp"
#include "runtime/task.hpp"

// The exact engines that `auto` may take in place of the junction tree.
namespace sepset {

// A minimum cut, or belief propagation on a forest, where it has the lower price. Neither needs an
// order, whose search may cost more than they do.
std::optional<Engine> cheaper_than_elimination(const FactorGraph& graph, const Task& task,
                                               const Context& context);

// Whether that engine is the cheaper even where one tree could serve all these tasks, or many rows
// of evidence. So it is with springs, which only `bp` takes in linear time.
bool beats_shared_tree(const FactorGraph& graph, std::span<const Task> tasks,
                       const Context& context);

// A search has no price, so before a costly elimination it gets a share of that one's: the
// optimizers for a map, and conditioning for a sum over hard constraints. The answer to a map may
// be short of a proof.
std::optional<Solution> search_briefly(const FactorGraph& graph, const Task& task,
                                       const ExactCost& elimination, const Context& context);
// Whether it would try.
bool searches_briefly(const FactorGraph& graph, const Task& task, const ExactCost& elimination);

}  // namespace sepset
