#include "runtime/grid_kernels/suitability.hpp"

#include <algorithm>

#include "runtime/grid_kernels/layout.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::grids {
namespace {

// About how many times faster a kernel is on a site than the general path.
constexpr double kSpeedUp = 32;
// Below this many cells, the waste costs nothing that anyone would notice.
constexpr double kFewCells = 4096;

// 1 for each site that has more than one state.
Buffer<std::uint8_t> find_free_sites(const Lattice& lattice, const Context& context) {
  const auto labels = static_cast<std::size_t>(lattice.labels);
  Buffer<std::uint8_t> free(lattice.sites.count);
  const std::size_t grain = rows_per_task(labels);
  parallel_for(context, free.size(), grain, [&](std::size_t begin, std::size_t end) {
    const double* energies = lattice.unary_at(begin);
    for (std::size_t p = begin; p < end; ++p, energies += labels) {
      int states = 0;
      for (std::size_t k = 0; k < labels && states < 2; ++k) states += energies[k] < kInfinity;
      if (states == 0) throw NoAnswer::impossible();
      free[p] = states - 1;
    }
  });
  return free;
}

// The edges of the first rows have a loop once they are as many as the sites that they can reach.
bool has_loop(const Lattice& lattice, const Buffer<std::uint8_t>& free) {
  std::size_t edges = 0;
  std::size_t sites = 0;
  std::size_t reached = 0;
  for (std::size_t row = 0; row < lattice.grid.rows; ++row) {
    for_each_edge(lattice, row, row + 1, [&](const LatticeEdge& edge) {
      edges += free[edge.p] & free[edge.q];
      while (reached <= std::max(edge.p, edge.q)) sites += free[reached++];
    });
    if (edges > 0 && edges >= sites) return true;
  }
  return false;
}

}  // namespace

std::optional<EdgeRanges> measure_edges(const Lattice& lattice, const Context& context) {
  const Buffer<std::uint8_t> free = find_free_sites(lattice, context);
  const auto free_sites = static_cast<std::size_t>(std::count(free.begin(), free.end(), 1));
  const double cells = Layout(lattice.grid).cells();
  if (cells > kFewCells && cells > kSpeedUp * static_cast<double>(free_sites)) return std::nullopt;

  EdgeRanges ranges;
  for (const Lattice::Direction& direction : lattice.directions) {
    const Interaction& v = direction.interaction;
    const auto [lowest, highest] = std::ranges::minmax_element(v.table);
    const double weight = largest_size(direction.all_weights());
    const double range = weight * (*highest - *lowest);
    const double step = v.form == Interaction::Form::general ? range : weight * v.slope;
    ranges.step = std::max(ranges.step, step);
    ranges.edge = std::max(ranges.edge, range);
    ranges.site += 2 * range;
  }
  ranges.has_loop = has_loop(lattice, free);
  return ranges;
}

std::optional<Solution> try_on_grid(const FactorGraph& graph, const Task& task,
                                    FunctionRef<std::optional<Solution>(const Lattice&)> kernels,
                                    const Context& context) {
  const std::optional<Lattice> lattice = recognize_lattice(graph, context);
  if (!lattice) return std::nullopt;
  const VarRange sites = lattice->sites;
  if (task.kind != Task::Kind::map) {
    const auto inside = [&](VarRange r) {
      return r.first >= sites.first && r.end() <= sites.end();
    };
    return std::ranges::all_of(task.targets, inside) ? kernels(*lattice) : std::nullopt;
  }
  std::optional<Solution> solution = kernels(*lattice);
  if (!solution) return solution;
  if (sites.count != graph.variable_count()) {
    std::vector<State> states = graph.clamped;
    std::ranges::copy(solution->states, states.begin() + sites.first);
    solution->states = std::move(states);
  }
  solution->energy = energy_of(graph, solution->states);
  return solution;
}

}  // namespace sepset::grids
