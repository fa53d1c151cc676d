#include "runtime/graph/subgraph.hpp"

#include <algorithm>
#include <iterator>

#include "runtime/graph/columns.hpp"

namespace sepset {
namespace {

// An image stays one, for the grid kernels, if one site in this many is used.
constexpr std::size_t kSparsestImage = 8;

Buffer<double> gather_rows(const Buffer<double>& values, std::size_t width,
                           const std::vector<std::size_t>& rows) {
  Buffer<double> result(rows.size() * width);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    std::copy_n(&values[rows[i] * width], width, &result[i * width]);
  }
  return result;
}

std::vector<FactorGroup> select_groups(const FactorGraph& whole,
                                       std::span<const FactorRef> factors) {
  std::vector<FactorGroup> groups;
  for (auto next = factors.begin(); next != factors.end();) {
    const std::uint32_t g = next->group;
    std::vector<std::size_t> kept;
    for (; next != factors.end() && next->group == g; ++next) kept.push_back(next->index);
    const bool all = kept[0] == FactorRef::kWholeGroup;
    groups.push_back(all ? whole.groups[g] : select_factors(whole.groups[g], kept));
  }
  return groups;
}

// The free variables, the clamped ones in the scopes, and every site of a grid whose edges stay.
Buffer<VarId> used_variables(const FactorGraph& whole, std::span<const VarId> variables,
                             std::span<const FactorGroup> groups) {
  Buffer<VarId> others;
  std::vector<VarRange> grids;
  for (const FactorGroup& group : groups) {
    for (const IndexColumn& column : group.scope) {
      if (on_edges(column)) {
        const VarRange sites{column.first, static_cast<VarId>(column.grid.sites())};
        if (std::ranges::find(grids, sites) == grids.end()) grids.push_back(sites);
        continue;
      }
      for (std::size_t i = 0; !whole.clamped.empty() && i < group.count; ++i) {
        if (whole.clamped[column[i]] != kFree) others.push_back(column[i]);
      }
    }
  }
  for_each_variable(grids, [&](VarId v) { others.push_back(v); });
  if (!std::ranges::is_sorted(others)) std::ranges::stable_sort(others);
  others.erase(std::unique(others.begin(), others.end()), others.end());
  Buffer<VarId> used;
  std::ranges::set_union(variables, others, std::back_inserter(used));
  return used;
}

}  // namespace

FactorGroup select_factors(FactorGroup group, const std::vector<std::size_t>& kept) {
  if (kept.size() == group.count) return group;
  group.count = kept.size();
  for (IndexColumn& column : group.scope) {
    Buffer<VarId> variables(kept.size());
    // Run by run, since one place on a grid's edges is slow to find.
    for (std::size_t begin = 0, end = 1; begin < kept.size(); begin = end++) {
      while (end < kept.size() && kept[end] == kept[end - 1] + 1) ++end;
      column.read(kept[begin], {&variables[begin], end - begin});
    }
    column = IndexColumn::listed(0, std::move(variables));
  }
  Tables& tables = group.tables;
  if (tables.layout == Tables::Layout::packed) {
    tables.values = share(gather_rows(*tables.values, tables.numbers(0).size(), kept));
  } else if (tables.layout == Tables::Layout::scaled) {
    tables.multipliers = share(gather_rows(*tables.multipliers, 1, kept));
  }
  return group;
}

Subgraph::Subgraph(const FactorGraph& whole, std::span<const VarId> variables,
                   std::span<const FactorRef> factors) {
  graph_.groups = select_groups(whole, factors);
  add_variables(whole, used_variables(whole, variables, graph_.groups));
  for (FactorGroup& group : graph_.groups) {
    for (IndexColumn& column : group.scope) renumber(column, group.count);
  }
  if (whole.start) {
    Buffer<State> start;
    for (const auto& [run, first] : runs_) {
      for (VarId v = run.first; v < run.end(); ++v) start.push_back(whole.start_of(v));
    }
    graph_.start = share(std::move(start));
  }
  if (variables.size() == graph_.variable_count()) return;
  // A site that only fills out an image is in no factor, so any state will do.
  graph_.clamped.reserve(graph_.variable_count());
  for (const auto& [run, first] : runs_) {
    for (VarId v = run.first; v < run.end(); ++v) {
      graph_.clamped.push_back(std::max(whole.clamp_of(v), 0));
    }
  }
  for (const VarId v : variables) graph_.clamped[local(v)] = kFree;
}

void Subgraph::add_variables(const FactorGraph& whole, std::span<const VarId> used) {
  for (auto next = used.begin(); next != used.end();) {
    const VariableBlock& block = whole.block_of(*next);
    const auto end = std::lower_bound(next, used.end(), block.range.end());
    const auto count = static_cast<VarId>(end - next);
    if (block.cols > 0 && count * kSparsestImage >= block.range.count) {
      add_run(block.range, graph_.add_block(block.range.count, block.cardinality, block.cols,
                                            block.role, block.slices));
    } else {
      VarId first = graph_.add_block(count, block.cardinality, 0, block.role);
      for (; next != end; ++next) add_run({*next, 1}, first++);
    }
    next = end;
  }
}

void Subgraph::add_run(VarRange run, VarId first) {
  if (!runs_.empty() && runs_.back().first.end() == run.first) {
    runs_.back().first.count += run.count;
  } else {
    runs_.emplace_back(run, first);
  }
}

VarId Subgraph::local(VarId v) const {
  const auto& [run, first] =
      *std::ranges::upper_bound(runs_, v, {}, [](const auto& other) { return other.first.end(); });
  return first + (v - run.first);
}

void Subgraph::renumber(IndexColumn& column, std::size_t count) const {
  const auto shift = [&](VarId v) { return v - local(v); };
  if (on_edges(column) ||
      (column.kind == IndexColumn::Kind::affine && shift(column[0]) == shift(column[count - 1]))) {
    column.first = local(column.first);
    return;
  }
  Buffer<VarId> variables(count);
  column.read(0, variables);
  for (VarId& v : variables) v = local(v);
  column = IndexColumn::listed(0, std::move(variables));
}

}  // namespace sepset
