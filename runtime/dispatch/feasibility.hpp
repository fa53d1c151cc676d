#pragma once

#include <vector>

#include "runtime/graph/subgraph.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/quick_xplain.hpp"

// Whether a graph has a state of positive weight, and if not, why. Only the zeros matter.
namespace sepset {

// In clique entries: what elimination may spend on a question that is only asked in passing.
inline constexpr double kBriefElimination = 1e8;

// By a search of bounded work and then by elimination, if that takes at most `most_entries`.
// Throws NoAnswer only if stopped.
Verdict decide_feasibility(const FactorGraph& graph, double most_entries, const Context& context);

// For an impossible graph, factors that forbid every state between them: a minimal set, unless the
// context stops the search or some set cannot be decided.
std::vector<FactorRef> conflicting_factors(const FactorGraph& graph, const Context& context);

}  // namespace sepset
