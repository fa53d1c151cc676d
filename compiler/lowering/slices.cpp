#include "compiler/lowering/slices.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "runtime/graph/sparsity.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::semantics {
namespace {

constexpr std::size_t kBatch = 1024;

// Where the entries of a table over the free columns lie in the full table.
Buffer<std::size_t> kept_entries(std::span<const State> shape, const std::vector<bool>& folded,
                                 std::size_t size) {
  Buffer<std::size_t> entries(size);
  entries[0] = 0;
  std::size_t filled = 1;
  std::size_t stride = 1;
  for (std::size_t c = shape.size(); c-- > 0; stride *= shape[c]) {
    if (folded[c]) continue;
    for (std::size_t i = filled; i < filled * shape[c]; ++i) {
      entries[i] = entries[i - filled] + stride;
    }
    filled *= shape[c];
  }
  return entries;
}

struct FoldedColumn {
  IndexColumn column;
  Observations seen;
  std::size_t stride;
};

Tables fold_tables(const Tables& tables, const Slice& slice, std::span<const FoldedColumn> folded,
                   std::span<const std::size_t> entries, GraphBuilder& builder) {
  const bool same_for_all =
      tables.layout == Tables::Layout::shared &&
      std::ranges::all_of(folded, [](const FoldedColumn& f) { return is_single(f.column); });
  const std::size_t count = same_for_all ? 1 : slice.count;
  const std::size_t size = entries.size();
  builder.price(static_cast<double>(count) * static_cast<double>(size));
  Buffer<double> values(count * size);
  parallel_for(builder.context(), count, 64 * kBatch, [&](std::size_t first, std::size_t last) {
    std::array<VarId, kBatch> variables;
    std::array<std::size_t, kBatch> starts;
    for (std::size_t begin = first; begin < last; begin += kBatch) {
      const std::size_t n = std::min(kBatch, last - begin);
      std::fill_n(starts.begin(), n, 0);
      for (const FoldedColumn& f : folded) {
        f.column.read(begin, {variables.data(), n});
        for (std::size_t i = 0; i < n; ++i) {
          starts[i] += static_cast<State>(f.seen.at(variables[i])) * f.stride;
        }
      }
      double* out = &values[begin * size];
      for (std::size_t i = 0; i < n; ++i) {
        const std::size_t row = slice.row(begin + i);
        if (tables.sparsity) {
          for (const std::size_t entry : entries)
            *out++ = tables.numbers(row)[tables.sparsity->place_of(starts[i] + entry)];
          continue;
        }
        const double* table = tables.stored(row).data() + starts[i];
        const double multiplier = tables.multiplier(row);
        for (const std::size_t entry : entries) *out++ = multiplier * table[entry];
      }
    }
  });
  if (count == 1) return Tables::shared(tables.scale, std::move(values));
  return Tables::packed(tables.scale, size, std::move(values));
}

void add_slice(std::span<const IndexColumn> scope, const Slice& slice, const Tables& tables,
               bool conditional, GraphBuilder& builder) {
  FactorGroup group{.count = slice.count, .conditional = conditional && !slice.folded.back()};
  std::vector<State> shape;
  std::vector<FoldedColumn> folded;
  shape.reserve(scope.size());
  std::size_t stride = tables.size;
  std::size_t size = 1;
  for (std::size_t c = 0; c < scope.size(); ++c) {
    const IndexColumn column = slice.of(scope[c]);
    stride /= shape.emplace_back(builder.domain_of(column[0]).size());
    if (slice.folded[c]) {
      folded.push_back({column, builder.observations_of(column, slice.count), stride});
    } else {
      group.scope.push_back(builder.place_of(column, slice.count));
      size *= group.shape.emplace_back(shape[c]);
    }
  }
  const bool unchanged =
      folded.empty() && (slice.rows.empty() || tables.layout == Tables::Layout::shared);
  group.tables = unchanged ? tables
                           : fold_tables(tables, slice, folded,
                                         kept_entries(shape, slice.folded, size), builder);
  builder.add(std::move(group));
}

// Most of a network's tables: one factor that no evidence touches.
bool add_untouched(std::span<const IndexColumn> scope, const Tables& tables, bool conditional,
                   GraphBuilder& builder) {
  for (const IndexColumn& column : scope) {
    if (!std::isnan(builder.value_of(column[0]))) return false;
  }
  FactorGroup group{.tables = tables, .conditional = conditional};
  group.scope.reserve(scope.size());
  group.shape.reserve(scope.size());
  for (const IndexColumn& column : scope) {
    group.scope.push_back(IndexColumn::single(builder.place_of(column[0])));
    group.shape.push_back(builder.domain_of(column[0]).size());
  }
  builder.add(std::move(group));
  return true;
}

}  // namespace

std::vector<Slice> split_by_evidence(std::span<const IndexColumn> scope, std::size_t count,
                                     GraphBuilder& builder) {
  std::vector<bool> folded(scope.size());
  std::vector<std::size_t> mixed;
  std::vector<IndexColumn> columns;
  std::vector<Observations> observations;
  const bool edges = std::ranges::any_of(scope, on_edges);
  for (std::size_t c = 0; c < scope.size(); ++c) {
    const VarId v = scope[c][0];
    if (count == 1) {
      folded[c] = !std::isnan(builder.value_of(v));
      continue;
    }
    const Observations seen = builder.observations_of(scope[c], count);
    folded[c] = seen.complete;
    if (seen.complete || seen.values.empty()) continue;
    if (edges && builder.domain_of(v).finite() && builder.model().variable_of(v).range.count > 1) {
      continue;
    }
    folded[c] =
        on_every_pair(scope[c]) &&
        std::ranges::none_of(seen.values.subspan(scope[c].first - seen.base, scope[c].grid.sites()),
                             [](double value) { return std::isnan(value); });
    if (folded[c]) continue;
    mixed.push_back(c);
    columns.push_back(scope[c]);
    observations.push_back(seen);
  }

  std::vector<Slice> slices;
  if (mixed.empty()) {
    slices.push_back({count, {}, std::move(folded)});
    return slices;
  }
  std::map<std::vector<bool>, std::size_t> positions;
  std::size_t current = 0;
  for_each_scope(columns, count, [&](std::size_t i, std::span<const VarId> variables) {
    bool changed = i == 0;
    for (std::size_t m = 0; m < mixed.size(); ++m) {
      const bool observed = !std::isnan(observations[m].at(variables[m]));
      changed = changed || folded[mixed[m]] != observed;
      folded[mixed[m]] = observed;
    }
    if (changed) {
      current = positions.try_emplace(folded, slices.size()).first->second;
      if (current == slices.size()) slices.push_back({0, {}, folded});
    }
    slices[current].rows.push_back(static_cast<std::uint32_t>(i));
    ++slices[current].count;
  });
  if (slices.size() == 1) slices[0].rows = Selection();
  return slices;
}

void merge_rare_blanks(std::vector<Slice>& slices, std::size_t children) {
  constexpr std::size_t kRare = 256;
  if (children < 2 || slices.size() < 2) return;
  std::map<std::vector<bool>, Selection> merged;
  std::erase_if(slices, [&](const Slice& slice) {
    std::vector<bool> folded = slice.folded;
    const auto first = folded.end() - static_cast<std::ptrdiff_t>(children);
    const auto seen = static_cast<std::size_t>(std::count(first, folded.end(), true));
    if (slice.count >= kRare || seen == 0 || seen == children) return false;
    std::fill(first, folded.end(), true);
    Selection& rows = merged[folded];
    rows.insert(rows.end(), slice.rows.begin(), slice.rows.end());
    return true;
  });
  for (auto& [folded, rows] : merged) {
    std::ranges::sort(rows);
    slices.push_back({rows.size(), std::move(rows), folded, true});
  }
}

void add_tables(std::span<const IndexColumn> scope, std::size_t count, const Tables& tables,
                bool conditional, GraphBuilder& builder) {
  const bool notes = conditional && builder.notes_children();
  if (notes) builder.note_children(scope.back());
  if (count == 1 && add_untouched(scope, tables, conditional, builder)) return;
  for (const Slice& slice : split_by_evidence(scope, count, builder)) {
    if (notes) builder.note_children(slice.of(scope.back()));
    add_slice(scope, slice, tables, conditional, builder);
  }
}

}  // namespace sepset::semantics
