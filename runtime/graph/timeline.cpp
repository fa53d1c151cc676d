#include "runtime/graph/timeline.hpp"

#include "runtime/graph/subgraph.hpp"

namespace sepset {

FactorGraph graph_at(const FactorGraph& graph, const Timeline& timeline, Index step,
                     const VarRanges& kept) {
  FactorGraph result{graph.blocks, {}, graph.constant_energy, graph.clamped, graph.start};
  std::vector<bool> used(graph.variable_count());
  for_each_variable(kept, [&](VarId v) { used[v] = true; });
  const Index* arrival = timeline.arrivals.data();
  std::vector<std::size_t> arrived;
  for (const FactorGroup& group : graph.groups) {
    arrived.clear();
    for_each_scope(group.scope, group.count, [&](std::size_t i, std::span<const VarId> scope) {
      if (*arrival++ > step) return;
      arrived.push_back(i);
      for (const VarId v : scope) used[v] = true;
    });
    if (!arrived.empty()) result.groups.push_back(select_factors(group, arrived));
  }
  for (VarId v = 0; v < used.size(); ++v) {
    if (!used[v] && graph.clamp_of(v) == kFree) result.clamp(v, 0);
  }
  return result;
}

}  // namespace sepset
