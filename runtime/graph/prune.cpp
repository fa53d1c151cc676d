#include "runtime/graph/prune.hpp"

#include "runtime/graph/subgraph.hpp"

namespace sepset {
namespace {

// Per variable, its conditional if it is free and not kept. Empty if there is no such variable.
std::vector<FactorRef> find_candidates(const FactorGraph& graph, const VarRanges& keep) {
  std::vector<FactorRef> candidates;
  std::vector<bool> kept;
  for (std::uint32_t g = 0; g < graph.groups.size(); ++g) {
    const FactorGroup& group = graph.groups[g];
    if (!group.conditional) continue;
    if (kept.empty()) {
      kept.resize(graph.variable_count());
      for_each_variable(keep, [&](VarId v) { kept[v] = true; });
    }
    for_each_scope({&group.scope.back(), 1}, group.count, [&](std::size_t i, auto child) {
      if (kept[child[0]] || graph.clamp_of(child[0]) != kFree) return;
      candidates.resize(graph.variable_count(), {kNone, 0});
      candidates[child[0]] = {g, static_cast<std::uint32_t>(i)};
    });
  }
  return candidates;
}

}  // namespace

FactorGraph prune_barren(const FactorGraph& graph, const VarRanges& keep) {
  const std::vector<FactorRef> candidates = find_candidates(graph, keep);
  if (candidates.empty()) return graph;

  Buffer<Index> degree(graph.variable_count(), 0);
  for (const FactorGroup& group : graph.groups) {
    for_each_scope(group.scope, group.count, [&](std::size_t, std::span<const VarId> scope) {
      for (const VarId v : scope) ++degree[v];
    });
  }
  const auto may_go = [&](VarId v) { return candidates[v].group != kNone; };
  const auto for_family = [&](VarId v, auto visit) {
    for (const IndexColumn& column : graph.groups[candidates[v].group].scope)
      visit(column[candidates[v].index]);
  };

  FactorGraph pruned{graph.blocks, {}, graph.constant_energy, graph.clamped, graph.start};
  std::vector<std::vector<bool>> removed(graph.groups.size());
  for (const VarId child : find_barren(std::move(degree), may_go, for_family)) {
    const auto [g, index] = candidates[child];
    pruned.clamp(child, 0);
    removed[g].resize(graph.groups[g].count);
    removed[g][index] = true;
  }

  for (std::size_t g = 0; g < graph.groups.size(); ++g) {
    std::vector<std::size_t> kept;
    for (std::size_t i = 0; i < removed[g].size(); ++i) {
      if (!removed[g][i]) kept.push_back(i);
    }
    if (removed[g].empty()) pruned.groups.push_back(graph.groups[g]);
    if (!kept.empty()) pruned.groups.push_back(select_factors(graph.groups[g], kept));
  }
  return pruned;
}

}  // namespace sepset
