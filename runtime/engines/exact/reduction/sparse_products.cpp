#include "runtime/engines/exact/reduction/sparse_products.hpp"

#include <algorithm>
#include <map>

#include "runtime/engines/exact/reduction/domains.hpp"
#include "runtime/graph/sparsity.hpp"
#include "runtime/support/memory.hpp"

namespace sepset::exact {
namespace {

std::size_t tables_in(const FactorGroup& group) {
  return group.tables.layout == Tables::Layout::packed ? group.count : 1;
}

// For each of the guest's columns, the host's that is the same. Empty if one has none.
std::vector<std::size_t> match_columns(const FactorGroup& host, const FactorGroup& guest) {
  std::vector<std::size_t> matches;
  for (const IndexColumn& column : guest.scope) {
    const auto match = std::ranges::find_if(host.scope, [&](const IndexColumn& other) {
      std::size_t i = 0;
      while (i < host.count && other[i] == column[i]) ++i;
      return i == host.count;
    });
    if (match == host.scope.end()) return {};
    matches.push_back(match - host.scope.begin());
  }
  return matches;
}

bool may_host(const FactorGroup& host, const FactorGroup& guest, const Context& context) {
  constexpr std::size_t kLeastGain = 4;
  for (std::size_t i = 0; i < tables_in(host); ++i) {
    if (host.tables.numbers(i)[Sparsity::kBackground] != forbidden_value(host.tables)) return false;
  }
  const auto numbers = static_cast<double>(host.tables.sparsity->listed()) *
                       static_cast<double>(std::max(tables_in(host), tables_in(guest)));
  return kLeastGain * numbers <
             static_cast<double>(guest.tables.size) * static_cast<double>(tables_in(guest)) &&
         numbers * sizeof(double) < memory_left(context) / 4;
}

// On the host's runs, with a number for each entry.
Tables product_of(const FactorGroup& host, const FactorGroup& guest,
                  std::span<const std::size_t> matches, const Context& context) {
  const Sparsity& sparsity = *host.tables.sparsity;
  std::vector<Sparsity::Band> bands(sparsity.bands().begin(), sparsity.bands().end());
  std::size_t width = 1;
  for (Sparsity::Band& band : bands) {
    band.varies = true;
    for (std::size_t r = 0; r < band.runs(); ++r)
      band.places[r] = std::exchange(width, width + band.lengths[r]);
  }
  const std::size_t count = std::max(tables_in(host), tables_in(guest));
  Buffer<double> energies(count * width, kInfinity);
  std::size_t next = 1;
  sparsity.for_each_listed([&](std::span<const State> x, std::size_t place) {
    if (next % 4096 == 0) context.throw_if_stopped();
    std::size_t entry = 0;
    for (const std::size_t c : matches) entry = entry * host.shape[c] + x[c];
    const std::size_t other = guest.tables.sparsity->place_of(entry);
    for (std::size_t i = 0; i < count; ++i)
      energies[i * width + next] =
          host.tables.energy_at(i, place) + guest.tables.energy_at(i, other);
    ++next;
  });
  return Tables::sparse(Tables::Scale::energy,
                        std::make_shared<const Sparsity>(host.shape, std::move(bands)),
                        std::move(energies));
}

}  // namespace

std::shared_ptr<const FactorGraph> with_sparse_products(const FactorGraph& graph,
                                                        const Context& context) {
  constexpr std::size_t kCheapToWriteOut = 1 << 14;
  std::vector<std::size_t> guests;
  std::map<std::pair<std::size_t, VarId>, std::vector<std::size_t>> hosts;  // by count and variable
  for (std::size_t g = 0; g < graph.groups.size(); ++g) {
    const FactorGroup& group = graph.groups[g];
    if (!group.tables.sparsity || group.tables.size <= kCheapToWriteOut || group.count == 0)
      continue;
    guests.push_back(g);
    for (const IndexColumn& column : group.scope) hosts[{group.count, column[0]}].push_back(g);
  }
  // The one that lists fewer entries stays.
  std::ranges::stable_sort(guests, std::greater(), [&](std::size_t g) {
    return graph.groups[g].tables.sparsity->listed();
  });
  std::shared_ptr<FactorGraph> merged;
  for (const std::size_t g : guests) {
    const std::vector<FactorGroup>& groups = merged ? merged->groups : graph.groups;
    const FactorGroup& guest = groups[g];
    const auto near = [&](const IndexColumn& column) -> const std::vector<std::size_t>& {
      return hosts[{guest.count, column[0]}];
    };
    const auto rarest = std::ranges::min_element(
        guest.scope, {}, [&](const IndexColumn& column) { return near(column).size(); });
    for (const std::size_t h : near(*rarest)) {
      if (h == g || !groups[h].tables.sparsity) continue;
      const std::vector<std::size_t> matches = match_columns(groups[h], guest);
      if (matches.empty() || !may_host(groups[h], guest, context)) continue;
      Tables product = product_of(groups[h], guest, matches, context);
      if (!merged) merged = std::make_shared<FactorGraph>(graph);
      merged->groups[h].tables = std::move(product);
      merged->groups[h].conditional = false;
      merged->groups[g].tables = {};
      break;
    }
  }
  if (merged)
    std::erase_if(merged->groups, [](const FactorGroup& group) { return !group.tables.values; });
  return merged;
}

}  // namespace sepset::exact
