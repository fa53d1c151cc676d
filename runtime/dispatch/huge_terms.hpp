#pragma once

#include <span>

#include "runtime/graph/factor_graph.hpp"
#include "runtime/support/context.hpp"
#include "runtime/task.hpp"

// A huge penalty that some state avoids acts as a hard constraint, and costs no precision. One that
// every state pays rounds the other terms away: 1e17 + 1 is 1e17.
namespace sepset {

bool has_huge_terms(const FactorGraph& graph);
// The same weights, with overwhelming penalties as hard constraints if some state avoids them all.
// Samplers heed a constraint, whereas one draw that pays such a penalty swamps their sums.
FactorGraph harden_penalties(const FactorGraph& graph, const Context& context);
// The solutions, no longer called exact where rounding may have changed what elimination answers.
std::vector<Solution> mark_rounded(std::vector<Solution> solutions, const FactorGraph& graph,
                                   std::span<const Task> tasks, const Context& context);

}  // namespace sepset
