#include "runtime/engines/search/search.hpp"

#include "runtime/engines/local_search/start.hpp"
#include "runtime/engines/search/portfolio.hpp"
#include "runtime/graph/sparse_tables.hpp"
#include "runtime/pairwise/relaxation.hpp"
#include "runtime/pairwise/solution.hpp"
#include "runtime/reduced_graph/feasible.hpp"
#include "runtime/reduced_graph/listed_tables.hpp"
#include "runtime/reduced_graph/moves.hpp"

namespace sepset {
namespace search {
namespace {

// Whether holds(energy) for each finite energy of each term.
template <class Holds>
bool all_energies(const ReducedGraph& graph, Holds holds) {
  const auto all = [&](std::span<const double> energies, double multiplier) {
    return std::ranges::all_of(energies,
                               [&](double e) { return e == kInfinity || holds(multiplier * e); });
  };
  for (std::uint32_t f = 0; f < graph.factor_count(); ++f) {
    const reduced::Factor& factor = graph.factors[f];
    if (f > 0 && factor.table == graph.factors[f - 1].table &&
        factor.multiplier == graph.factors[f - 1].multiplier)
      continue;
    if (!all({graph.energies_of(f), graph.table_of(f).size}, factor.multiplier)) return false;
  }
  return all(graph.unary, 1);
}

// A number of which every term is a multiple, or 0. A bound can be rounded up to one.
double find_unit(const ReducedGraph& graph) {
  constexpr double kMostEntries = 1e8;
  if (count_entries(graph) > kMostEntries) return 0;
  double least = kInfinity;
  all_energies(graph, [&](double energy) {
    if (energy > 0) least = std::min(least, energy);
    return true;
  });
  for (const double unit : {least, 1.0, 0.5, 0.25, 0.1, 0.05, 0.01, 0.001}) {
    const auto is_multiple = [&](double energy) {
      return std::abs(energy - unit * std::round(energy / unit)) <= kTie / 8 * energy;
    };
    if (unit <= least && unit < kInfinity && all_energies(graph, is_multiple)) return unit;
  }
  return 0;
}

// Of another engine's states and the user's. There may be neither.
States better_start(const ReducedGraph& graph, States found, const SharedBuffer<State>& given,
                    double effort, const Context& context) {
  effort = std::max(1.0, 3 * effort);
  if (found.empty()) return reduced::first_state(graph, given, context, effort);
  reduced::make_feasible(graph, found, context, {.effort = effort});
  if (!given) return found;
  States own = reduced::first_state(graph, given, context, effort);
  return graph.energy(own) < graph.energy(found) ? std::move(own) : std::move(found);
}

}  // namespace
}  // namespace search

Solution search_from(const FactorGraph& graph, const Solution& start, double effort,
                     const Context& context) {
  const reduced::ReducedGraph model =
      has_sparse_tables(graph)
          ? reduced::reduce(reduced::written_out(graph, SearchOptions::kName, context), context)
          : reduced::reduce(graph, context);
  context.require_memory(40.0 * model.variable_count(), "the search");
  Solution solution{
      .summary = {.engine = SearchOptions::kName},
      .states = search::better_start(model, start.states, graph.start, effort, context)};
  reduced::descend(model, reduced::Moves(model, {}), solution.states, context);
  const double unit = search::find_unit(model);

  // Fills in the claims, if the state is at most `gap` from the best.
  const auto conclude = [&](double gap) {
    solution.energy = energy_of(graph, solution.states);
    if (start.lower_bound) {
      // The energy includes any constant, however large, and its rounding.
      const double rounding = search::kTie * std::abs(solution.energy);
      gap = std::min(gap, std::max(solution.energy - *start.lower_bound, 0.0) + rounding);
    }
    // Huge terms that no state escapes blur the others.
    const double blur = search::kTie * pairwise::excess_of(graph, solution.states);
    const bool sharp = blur <= pairwise::kLargestGap || blur < unit / 4;
    if (gap > 0 && unit > 0 && sharp) gap = unit * std::floor((gap + blur) / unit + 1e-3);
    solution.summary.exact = gap == 0 && sharp;
    solution.summary.stopped = gap > 0 && context.should_stop();
    solution.lower_bound =
        pairwise::bound_below(solution.energy, solution.summary.exact ? 0 : gap + blur);
  };
  if (start.lower_bound) conclude(kInfinity);
  if (solution.summary.exact) return solution;
  search::Meter meter{context};
  const search::Request request{.limit = effort * kSearchWork,
                                .unit = unit,
                                .effort = effort,
                                .random = Random(context.seed)};
  conclude(search::minimize(model, solution.states, request, meter));
  return solution;
}

}  // namespace sepset
