#include "runtime/graph/components.hpp"

#include <algorithm>

#include "runtime/graph/absorb.hpp"
#include "runtime/support/disjoint_sets.hpp"

namespace sepset {
namespace {

// The commonest large model is connected, and shows it without a visit to any edge.
bool is_one_grid(const FactorGraph& graph) {
  if (graph.blocks.size() != 1 || !graph.clamped.empty()) return false;
  return std::ranges::any_of(graph.groups, [&](const FactorGroup& group) {
    const IndexColumn& a = group.scope.front();
    const IndexColumn& b = group.scope.back();
    const auto [from, to] = std::minmax(a.kind, b.kind);
    return from == IndexColumn::Kind::edge_from && to == IndexColumn::Kind::edge_to &&
           a.grid == b.grid && a.grid.sites() == graph.variable_count() &&
           a.grid.edges() == group.count;
  });
}

// Sets each variable's part, kNone if it is clamped, and returns how many there are.
VarId label_parts(const FactorGraph& graph, Buffer<VarId>& part_of) {
  DisjointSets sets(graph.variable_count());
  for (const FactorGroup& group : graph.groups) {
    if (group.arity() < 2) continue;
    for_each_scope(group.scope, group.count, [&](std::size_t, std::span<const VarId> scope) {
      VarId previous = kNone;
      for (const VarId v : scope) {
        if (graph.clamp_of(v) != kFree) continue;
        if (previous != kNone) sets.unite(previous, v);
        previous = v;
      }
    });
  }
  VarId count = 0;
  part_of.assign(graph.variable_count(), kNone);
  for (VarId v = 0; v < part_of.size(); ++v) {
    if (graph.clamp_of(v) != kFree) continue;
    const VarId root = sets.find(v);
    part_of[v] = root == v ? count++ : part_of[root];
  }
  return count;
}

}  // namespace

bool has_loops(const FactorGraph& graph) {
  // A forest has fewer links than variables, which spares an image the walk.
  std::size_t links = 0;
  for (const FactorGroup& group : graph.groups) links += group.count * (group.arity() - 1);
  if (graph.clamped.empty() && links > 0 && links >= graph.variable_count()) return true;
  DisjointSets sets(graph.variable_count());
  bool found = false;
  for (const FactorGroup& group : graph.groups) {
    if (found || group.arity() < 2) continue;
    for_each_scope(group.scope, group.count, [&](std::size_t, std::span<const VarId> scope) {
      std::optional<VarId> first;
      for (const VarId v : scope) {
        if (found || graph.clamp_of(v) != kFree) continue;
        found = first && !sets.unite(*first, v);
        first = first.value_or(v);
      }
    });
  }
  return found;
}

std::optional<Components> Components::of(const FactorGraph& graph) {
  if (is_one_grid(graph)) return std::nullopt;
  Buffer<VarId> part_of;
  const VarId count = label_parts(graph, part_of);
  if (count < 2) return std::nullopt;
  return Components(graph, part_of, count);
}

Components::Components(const FactorGraph& graph, std::span<const VarId> part_of, std::size_t count)
    : variables_(Lists::by_key(part_of, count)) {
  Buffer<FactorRef> factors;
  Buffer<VarId> owners;
  long double constant = graph.constant_energy;
  Buffer<VarId> parts;
  std::vector<VarId> clamped;
  for (std::uint32_t g = 0; g < graph.groups.size(); ++g) {
    const FactorGroup& group = graph.groups[g];
    parts.assign(group.count, kNone);
    VarId least = kNone;
    VarId most = 0;
    for_each_scope(group.scope, group.count, [&](std::size_t i, std::span<const VarId> scope) {
      for (const VarId v : scope) parts[i] = std::min(parts[i], part_of[v]);
      if (parts[i] == kNone) return;
      least = std::min(least, parts[i]);
      most = std::max(most, parts[i]);
    });
    // A group in one part stays whole, so that a plate stays a plate.
    if (least == most) {
      factors.push_back({g, FactorRef::kWholeGroup});
      owners.push_back(least);
      continue;
    }
    for (std::uint32_t i = 0; i < group.count; ++i) {
      if (parts[i] == kNone) {
        clamped.clear();
        for (const IndexColumn& column : group.scope) clamped.push_back(column[i]);
        constant += group.tables.energy(i, entry_of(group, clamped, graph.clamped));
      } else {
        factors.push_back({g, i});
        owners.push_back(parts[i]);
      }
    }
  }
  constant_energy_ = static_cast<double>(constant);
  factors_ = ListsOf<FactorRef, std::size_t>(count, [&](auto visit) {
    for (std::size_t f = 0; f < factors.size(); ++f) visit(owners[f], factors[f]);
  });
}

}  // namespace sepset
