#pragma once

#include "runtime/graph/factor_graph.hpp"
#include "runtime/support/lists.hpp"

namespace sepset {

// A graph that gains its factors step by step, and the step at which each target is asked about.
struct Timeline {
  Index steps = 1;
  Buffer<Index> arrivals;  // per factor, group by group: its first step, or kNone for never
  Buffer<Index> asked_at;  // per variable; it has a meaning only for a target
};

// The factors that have arrived by `step`. A variable that is in none, and is not `kept`, is
// clamped.
FactorGraph graph_at(const FactorGraph& graph, const Timeline& timeline, Index step,
                     const VarRanges& kept);

}  // namespace sepset
