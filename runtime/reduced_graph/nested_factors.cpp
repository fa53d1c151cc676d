#include <algorithm>
#include <optional>

#include "runtime/graph/sparse_tables.hpp"
#include "runtime/reduced_graph/reduced_graph.hpp"
#include "runtime/support/memory.hpp"

namespace sepset::reduced {
namespace {

// The place of `v` in `scope`, or its size.
std::size_t place_of(std::span<const Edge> scope, VarId v) {
  return std::ranges::find(scope, v, &Edge::variable) - scope.begin();
}

// The widest and then the first factor that holds f's scope, which may be f.
std::uint32_t find_host(const ReducedGraph& graph, std::uint32_t f) {
  constexpr std::size_t kLinksTried = 32;  // keeps dense graphs linear
  const std::span<const Edge> scope = graph.scope(f);
  std::span<const Link> fewest = graph.links_of(scope[0].variable);
  for (const Edge& edge : scope.subspan(1)) {
    const std::span<const Link> links = graph.links_of(edge.variable);
    if (links.size() < fewest.size()) fewest = links;
  }
  std::uint32_t host = f;
  std::size_t width = scope.size();
  for (const Link link : fewest.first(std::min(fewest.size(), kLinksTried))) {
    const std::span<const Edge> other = graph.scope(link.factor);
    if (other.size() < width || (other.size() == width && link.factor >= host)) continue;
    bool holds = true;
    for (const Edge& edge : scope) holds = holds && place_of(other, edge.variable) < other.size();
    if (!holds) continue;
    host = link.factor;
    width = other.size();
  }
  return host;
}

// A factor's table, read along the axes of its host.
struct Addend {
  std::uint32_t table;
  double multiplier;
  std::array<std::uint32_t, kMostArity> strides;
  std::array<std::uint8_t, kMostArity> places;  // in the host's scope, of each of its own axes

  bool operator==(const Addend&) const = default;
};

Addend addend_of(const ReducedGraph& graph, std::uint32_t f, std::span<const Edge> host) {
  Addend addend{graph.factors[f].table, graph.factors[f].multiplier, {}, {}};
  std::size_t c = 0;
  for (const Edge& edge : graph.scope(f)) {
    const std::size_t place = place_of(host, edge.variable);
    addend.strides[place] = edge.stride;
    addend.places[c++] = static_cast<std::uint8_t>(place);
  }
  return addend;
}

// Makes the sum a new table, and returns the constant that was taken off it.
double add_up(ReducedGraph& graph, std::span<const Addend> addends, std::span<const Edge> scope) {
  const Table host = graph.tables[addends[0].table];
  const std::size_t first = graph.energies.size();
  graph.energies.resize(first + host.size, 0.0);
  std::vector<Edge> axes(scope.begin(), scope.end());
  for (const Addend& addend : addends) {
    const double* from = &graph.energies[graph.tables[addend.table].first];
    for (std::size_t c = 0; c < axes.size(); ++c) axes[c].stride = addend.strides[c];
    double* sum = &graph.energies[first];
    for_each_offset(axes, host.size, [&](std::size_t i) { *sum++ += addend.multiplier * from[i]; });
  }
  return graph.finish_table(scope, host.size, host.conditional);
}

// The entries of the host's shape outside of which the sum is that of the backgrounds. No value
// if the addends' runs do not tell that, or are too long.
std::optional<std::vector<std::size_t>> entries_to_list(const ReducedGraph& graph,
                                                        std::span<const Addend> addends,
                                                        std::span<const State> shape, double most) {
  const auto runs_of = [&](const Addend& addend) -> const Sparsity* {
    const RunIndex* runs = graph.tables[addend.table].runs;
    return runs != nullptr && runs->sparsity().shape().size() == shape.size() ? &runs->sparsity()
                                                                              : nullptr;
  };
  const auto hard = std::ranges::find_if(addends, [&](const Addend& addend) {
    return runs_of(addend) != nullptr && graph.tables[addend.table].sparse;
  });
  std::vector<std::size_t> entries;
  std::vector<State> x(shape.size());
  for (const Addend& addend : hard == addends.end() ? addends : std::span(hard, 1)) {
    const Sparsity* runs = runs_of(addend);
    if (runs == nullptr || static_cast<double>(entries.size() + runs->listed()) > most)
      return std::nullopt;
    runs->for_each_listed([&](std::span<const State> own, std::size_t) {
      for (std::size_t c = 0; c < own.size(); ++c) x[addend.places[c]] = own[c];
      entries.push_back(flat_index(shape, x));
    });
  }
  std::ranges::sort(entries);
  entries.erase(std::unique(entries.begin(), entries.end()), entries.end());
  return entries;
}

double sum_at(const ReducedGraph& graph, std::span<const Addend> addends,
              std::span<const State> shape, std::size_t entry) {
  std::array<State, kMostArity> x{};
  for (std::size_t c = shape.size(); c-- > 0; entry /= shape[c])
    x[c] = static_cast<State>(entry % shape[c]);
  double sum = 0;
  for (const Addend& addend : addends) {
    const Table& table = graph.tables[addend.table];
    std::array<State, kMostArity> own{};
    std::size_t place = 0;
    for (std::size_t c = 0; c < shape.size(); ++c) {
      own[c] = x[addend.places[c]];
      place += std::size_t{addend.strides[c]} * x[c];
    }
    if (table.runs != nullptr) place = table.runs->place(own.data());
    sum += addend.multiplier * graph.energies[table.first + place];
  }
  return sum;
}

// As add_up(), where some of the tables have runs. No value if that takes over `most` numbers.
std::optional<double> add_up_runs(ReducedGraph& graph, std::span<const Addend> addends,
                                  std::span<const Edge> scope, double most) {
  constexpr double kNumbersPerListed = 8;  // while the runs are being found
  constexpr double kMostMerged = 1 << 22;
  const Table host = graph.tables[addends[0].table];
  std::vector<State> shape;
  for (const Edge& edge : scope) shape.push_back(edge.states);
  const auto entries =
      entries_to_list(graph, addends, shape, std::min(kMostMerged, most / kNumbersPerListed));
  if (!entries) {
    if (static_cast<double>(host.entries()) > std::min(kMostMerged, most)) return std::nullopt;
    for (std::size_t e = 0; e < host.entries(); ++e)
      graph.energies.push_back(sum_at(graph, addends, shape, e));
    return graph.finish_table(scope, host.entries(), host.conditional);
  }
  std::vector<double> values{0};
  for (const Addend& addend : addends) {
    const Table& table = graph.tables[addend.table];
    if (table.runs != nullptr) values[0] += graph.energies[table.first + Sparsity::kBackground];
  }
  for (const std::size_t e : *entries) values.push_back(sum_at(graph, addends, shape, e));
  const Tables sum = sparse_tables(shape, *entries, Tables::Scale::energy, values);
  graph.energies.insert(graph.energies.end(), sum.values->begin(), sum.values->end());
  return graph.finish_runs(sum.sparsity, host.conditional);
}

void remove_factors(ReducedGraph& graph, const std::vector<bool>& gone) {
  std::uint32_t factors = 0;
  std::uint32_t edges = 0;
  for (std::uint32_t f = 0; f < gone.size(); ++f) {
    if (gone[f]) continue;
    const std::span<const Edge> scope = graph.scope(f);
    graph.factors[factors++] = {edges, graph.factors[f].table, graph.factors[f].multiplier};
    for (const Edge& edge : scope) graph.edges[edges++] = edge;
  }
  graph.factors[factors] = {edges, kNone, 0};
  graph.factors.resize(factors + 1);
  graph.edges.resize(edges);
  graph.link();
}

}  // namespace

void merge_nested_factors(ReducedGraph& graph, const Context& context) {
  std::vector<std::pair<std::uint32_t, std::uint32_t>> pairs;  // host, guest
  {
    Buffer<std::uint32_t> host(graph.factor_count());
    for (std::uint32_t f = 0; f < host.size(); ++f) host[f] = find_host(graph, f);
    for (std::uint32_t f = 0; f < host.size(); ++f) {
      while (host[host[f]] != host[f]) host[f] = host[host[f]];
      if (host[f] != f) pairs.emplace_back(host[f], f);
    }
  }
  if (pairs.empty()) return;
  std::ranges::sort(pairs);

  std::vector<bool> gone(graph.factor_count());
  std::vector<Addend> addends;
  std::vector<Addend> previous;  // a plate repeats one sum, which then stays one table
  double lowest = 0;
  long double constant = graph.constant_energy;
  for (std::size_t begin = 0, end = 0; begin < pairs.size(); begin = end) {
    const std::uint32_t host = pairs[begin].first;
    const std::span<const Edge> scope = graph.scope(host);
    addends.assign(1, addend_of(graph, host, scope));
    for (; end < pairs.size() && pairs[end].first == host; ++end) {
      addends.push_back(addend_of(graph, pairs[end].second, scope));
    }
    if (addends != previous) {
      // Merging only helps, so it must not be what uses up the memory.
      const std::size_t entries = graph.energies.size() + graph.table_of(host).size;
      if (static_cast<double>(entries * sizeof(double)) > memory_left(context) / 8) continue;
      const auto has_runs = [&](const Addend& a) { return graph.tables[a.table].runs != nullptr; };
      const std::optional<double> taken =
          std::ranges::any_of(addends, has_runs)
              ? add_up_runs(graph, addends, scope, memory_left(context) / 8 / sizeof(double))
              : add_up(graph, addends, scope);
      if (!taken) continue;
      lowest = *taken;
      previous = addends;
    }
    constant += lowest;
    graph.factors[host].table = graph.tables.size() - 1;
    graph.factors[host].multiplier = 1;
    for (std::size_t i = begin; i < end; ++i) gone[pairs[i].second] = true;
  }
  graph.constant_energy = static_cast<double>(constant);
  remove_factors(graph, gone);
}

}  // namespace sepset::reduced
