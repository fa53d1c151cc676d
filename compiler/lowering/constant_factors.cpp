#include "compiler/lowering/constant_factors.hpp"

#include <algorithm>
#include <functional>

#include "runtime/graph/columns.hpp"

namespace sepset::semantics {

long double drop_constant_factors(FactorGroup& group, VarId variable_count) {
  constexpr std::size_t kEdgesPerSite = 4;  // of a grid with diagonals
  const Tables& tables = group.tables;
  if (group.arity() < 2 || group.conditional || tables.sparsity ||
      tables.layout == Tables::Layout::shared || group.count <= kEdgesPerSite * variable_count ||
      std::ranges::any_of(group.scope, on_edges))
    return 0;
  const bool scaled = tables.layout == Tables::Layout::scaled;
  Selection kept;
  long double energy = 0;
  for (std::uint32_t i = 0; i < group.count; ++i) {
    const std::span<const double> table = tables.stored(i);
    const bool level = scaled
                           ? tables.multiplier(i) == 0
                           : std::ranges::adjacent_find(table, std::not_equal_to{}) == table.end();
    const double own = level ? tables.energy(i, 0) : kInfinity;
    if (own < kInfinity) {
      energy += own;
    } else {
      kept.push_back(i);
    }
    if (2 * kept.size() > group.count) return 0;
  }
  if (!std::isfinite(static_cast<double>(energy))) return 0;
  group.count = kept.size();
  if (kept.empty()) return energy;
  Buffer<double> numbers;
  for (const std::uint32_t i : kept) {
    if (scaled) {
      numbers.push_back(tables.multiplier(i));
    } else {
      numbers.insert(numbers.end(), tables.stored(i).begin(), tables.stored(i).end());
    }
  }
  (scaled ? group.tables.multipliers : group.tables.values) = share(std::move(numbers));
  for (IndexColumn& column : group.scope) column = select_rows(column, kept);
  return energy;
}

}  // namespace sepset::semantics
