#include "runtime/pairwise/relaxation.hpp"

#include <algorithm>

#include "runtime/graph/absorb.hpp"
#include "runtime/graph/sparsity.hpp"
#include "runtime/graph/subgraph.hpp"

namespace sepset::pairwise {
namespace {

constexpr std::size_t kPairsPerWideTerm = 4;

// Gives each factor to the pairwise part if stays(its scope), else to the rest.
template <class Stays>
void divide(const FactorGroup& group, Relaxation& parts, Stays stays) {
  std::vector<std::size_t> kept;
  std::vector<std::size_t> moved;
  for_each_scope(group.scope, group.count, [&](std::size_t i, std::span<const VarId> scope) {
    (stays(scope) ? kept : moved).push_back(i);
  });
  if (!kept.empty()) parts.pairwise.groups.push_back(select_factors(group, kept));
  if (!moved.empty()) parts.rest.groups.push_back(select_factors(group, moved));
}

// Of factor i's entries that agree with the clamps, and start with `entry` in the earlier places.
double least_entry(const FactorGraph& graph, const FactorGroup& group, std::size_t i,
                   std::span<const VarId> later, std::size_t entry) {
  if (later.empty()) return group.tables.energy(i, entry);
  const State states = group.shape[group.arity() - later.size()];
  const State clamp = graph.clamp_of(later.front());
  double least = kInfinity;
  for (State k = 0; k < states; ++k) {
    if (clamp != kFree && clamp != k) continue;
    least = std::min(least, least_entry(graph, group, i, later.subspan(1), entry * states + k));
  }
  return least;
}

double least_listed(const FactorGraph& graph, const Tables& tables, std::size_t i,
                    std::span<const VarId> scope) {
  const std::span<const double> numbers = tables.numbers(i);
  const bool weights = tables.scale == Tables::Scale::weight;
  std::size_t best = Sparsity::kBackground;
  const auto offer = [&](std::size_t place) {
    if (weights ? numbers[place] > numbers[best] : numbers[place] < numbers[best]) best = place;
  };
  if (std::ranges::all_of(scope, [&](VarId v) { return graph.clamp_of(v) == kFree; })) {
    for (std::size_t place = 0; place < numbers.size(); ++place) offer(place);
  } else {
    const auto agrees = [&](VarId v, State s) {
      return graph.clamp_of(v) == kFree || graph.clamp_of(v) == s;
    };
    tables.sparsity->for_each_listed([&](std::span<const State> x, std::size_t place) {
      if (std::ranges::equal(scope, x, agrees)) offer(place);
    });
  }
  return tables.energy_at(i, best);
}

}  // namespace

std::optional<Relaxation> relax(const FactorGraph& graph) {
  Relaxation parts{{graph.blocks, {}, graph.constant_energy, graph.clamped},
                   {graph.blocks, {}, 0, graph.clamped}};
  const auto is_free = [&](VarId v) { return graph.clamp_of(v) == kFree; };
  std::vector<bool> paired(graph.variable_count());
  std::size_t pairs = 0;
  for (const FactorGroup& group : graph.groups) {
    if (group.arity() == 1) continue;
    divide(group, parts, [&](std::span<const VarId> scope) {
      const auto free = std::ranges::count_if(scope, is_free);
      if (free > 2) return false;
      for (const VarId v : scope) paired[v] = true;
      pairs += free == 2 ? 1 : 0;
      return true;
    });
  }
  if (pairs < kPairsPerWideTerm * parts.rest.factor_count()) return std::nullopt;

  std::vector<bool> loose(graph.variable_count());
  for (const FactorGroup& group : parts.rest.groups) {
    for_each_scope(group.scope, group.count, [&](std::size_t, std::span<const VarId> scope) {
      for (const VarId v : scope) {
        loose[v] = is_free(v) && !paired[v];
        if (loose[v]) parts.pairwise.clamp(v, 0);
      }
    });
  }
  for (const FactorGroup& group : graph.groups) {
    if (group.arity() > 1) continue;
    divide(group, parts, [&](std::span<const VarId> scope) { return !loose[scope[0]]; });
  }
  return parts;
}

double excess_of(const FactorGraph& graph, std::span<const State> states) {
  double excess = 0;
  for (const FactorGroup& group : graph.groups) {
    for_each_scope(group.scope, group.count, [&](std::size_t i, std::span<const VarId> scope) {
      const double energy = group.tables.energy(i, entry_of(group, scope, states));
      const double least = group.tables.sparsity ? least_listed(graph, group.tables, i, scope)
                                                 : least_entry(graph, group, i, scope, 0);
      excess += energy < kInfinity ? energy - least : kInfinity;
    });
  }
  return excess;
}

}  // namespace sepset::pairwise
