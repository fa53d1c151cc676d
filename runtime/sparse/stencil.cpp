#include "runtime/sparse/stencil.hpp"

#include <cmath>

#include "runtime/support/disjoint_sets.hpp"

namespace sepset::sparse {

SymmetricMatrix listed(const Stencil& stencil) {
  SymmetricMatrix lower = pattern_of(static_cast<Index>(stencil.size()), [&](auto add) {
    for_each_entry(stencil, [&](Index i, Index j, double) { add(std::max(i, j), std::min(i, j)); });
  });
  lower.values.assign(lower.rows.size(), 0.0);
  for_each_entry(stencil, [&](Index i, Index j, double entry) {
    lower.values[lower.place(std::max(i, j), std::min(i, j))] += entry;
  });
  return lower;
}

std::vector<Index> floating_part(const Stencil& stencil) {
  constexpr double kRounding = 2e-15;
  const std::size_t sites = stencil.sites();
  DisjointSets parts(stencil.size());
  Buffer<double> sums(stencil.size(), 0.0);
  Buffer<double> sizes(stencil.size(), 0.0);
  std::vector<bool> held(stencil.size());
  for_each_entry(stencil, [&](Index i, Index j, double entry) {
    if (i / sites != j / sites) {
      held[i] = held[j] = true;
      return;
    }
    sums[i] += entry;
    sizes[i] += std::abs(entry);
    if (i == j) return;
    sums[j] += entry;
    sizes[j] += std::abs(entry);
    parts.unite(i, j);
  });
  for (Index i = 0; i < held.size(); ++i) {
    if (held[i] || !(std::abs(sums[i]) <= kRounding * sizes[i])) held[parts.find(i)] = true;
  }
  std::vector<Index> part;
  for (Index i = 0; i < held.size(); ++i) {
    if (part.empty() ? parts.find(i) == i && !held[i] : parts.find(i) == part[0]) part.push_back(i);
  }
  return part;
}

}  // namespace sepset::sparse
