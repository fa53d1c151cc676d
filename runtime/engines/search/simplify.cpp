#include "runtime/engines/search/simplify.hpp"

#include <numeric>

#include "runtime/reduced_graph/domains.hpp"
#include "runtime/reduced_graph/moves.hpp"

namespace sepset::search {
namespace {

constexpr double kLeastShrinkage = 0.02;  // that is worth a copy of the graph

// Whether changing v from s to t never raises the energy.
bool dominates(const ReducedGraph& graph, const reduced::Domains& domains, VarId v, State t,
               State s, Meter& meter) {
  double most = graph.unary_of(v)[t] - graph.unary_of(v)[s];
  for (const Link link : graph.links_of(v)) {
    const std::span<const Edge> scope = graph.scope(link.factor);
    const Edge& own = graph.edges[link.edge];
    const double* from = graph.energies_of(link.factor) + std::size_t{own.stride} * s;
    const double* to = graph.energies_of(link.factor) + std::size_t{own.stride} * t;
    const std::size_t size = graph.table_of(link.factor).size;
    double rise = -kInfinity;
    const auto compare = [&](std::size_t i) {
      if (from[i] < kInfinity) rise = std::max(rise, to[i] - from[i]);
    };
    if (scope.size() == 2) {
      const Edge& other = scope[scope[0].variable == v ? 1 : 0];
      for (State r = 0; r < other.states; ++r) {
        if (domains.live(graph.first_state[other.variable] + r))
          compare(std::size_t{other.stride} * r);
      }
    } else {
      for (std::size_t outer = 0; outer < size; outer += std::size_t{own.stride} * own.states) {
        for (std::size_t i = outer; i < outer + own.stride; ++i) compare(i);
      }
    }
    meter.spent += 10 + 1.5 * static_cast<double>(size) / own.states;
    if (rise == kInfinity) return false;
    most += graph.factors[link.factor].multiplier * rise;
  }
  return most <= 0;
}

// Only a state that is no worse beside x can dominate, and the best few are tried.
void forbid_dominated(const ReducedGraph& graph, reduced::Domains& domains, VarId v, States& x,
                      Meter& meter) {
  constexpr std::size_t kRivals = 2;
  const auto live = [&](State s) { return domains.live(graph.first_state[v] + s); };
  std::vector<double> energies(graph.states(v));
  reduced::site_energies(graph, v, graph.states(v), x.data(), energies.data());
  States ranked(graph.states(v));
  std::iota(ranked.begin(), ranked.end(), 0);
  std::erase_if(ranked, [&](State s) { return !live(s); });
  std::ranges::stable_sort(ranked, {}, [&](State s) { return energies[s]; });
  meter.spent += 100;
  for (const State t : std::span(ranked).first(std::min(ranked.size(), kRivals))) {
    for (const State s : ranked) {
      if (s == t || !live(s) || !live(t) || energies[t] > energies[s]) continue;
      if (!dominates(graph, domains, v, t, s, meter)) continue;
      if (x[v] == s) x[v] = t;
      domains.forbid(v, s);  // x is still allowed, so this meets no contradiction
    }
  }
}

// Whether v is to be eliminated. If so, its neighbours are listed in ascending order.
bool is_cheap(const ReducedGraph& graph, VarId v, std::vector<VarId>& neighbours) {
  constexpr double kMostEntries = 1 << 20;  // of the message and v together
  neighbours.clear();
  double replaced = 0;
  double size = 1;
  for (const Link link : graph.links_of(v)) {
    replaced += graph.table_of(link.factor).size;
    for (const Edge& edge : graph.scope(link.factor)) {
      if (edge.variable == v || std::ranges::count(neighbours, edge.variable) > 0) continue;
      neighbours.push_back(edge.variable);
      size *= edge.states;
    }
    if (size * graph.states(v) > kMostEntries) return false;
  }
  std::ranges::sort(neighbours);
  return size <= std::max(replaced, 1.0);
}

// Adds the least energy of v's terms for each state of its neighbours, and notes how it is reached.
void send_message(const ReducedGraph& graph, VarId v, std::span<const VarId> neighbours,
                  std::span<const Index> renamed, States& y, GraphBuilder& builder, Lift& lift) {
  std::vector<VarId> scope(neighbours.size());
  std::vector<Edge> axes(neighbours.size());
  std::uint32_t size = 1;
  for (std::size_t c = neighbours.size(); c-- > 0; size *= axes[c].states) {
    scope[c] = renamed[neighbours[c]];
    axes[c] = {scope[c], graph.states(neighbours[c]), size};
  }
  const std::span<double> message = scope.empty() ? std::span<double>() : builder.table(scope);
  States best(size);
  std::vector<double> energies(graph.states(v));
  for (std::uint32_t entry = 0; entry < size; ++entry) {
    for (std::size_t c = 0; c < axes.size(); ++c)
      y[neighbours[c]] = static_cast<State>(entry / axes[c].stride % axes[c].states);
    reduced::site_energies(graph, v, graph.states(v), y.data(), energies.data());
    best[entry] = reduced::least_state(energies);
    if (!scope.empty()) message[entry] += energies[best[entry]];
  }
  lift.add(v, axes, best);
}

}  // namespace

std::optional<Subproblem> drop_states(const ReducedGraph& graph, States& x, double most_work,
                                      Meter& meter) {
  const double limit = meter.spent + most_work;
  reduced::Domains domains(graph);
  domains.propagate_all();
  for (VarId v = 0; v < x.size() && !meter.past(limit); ++v) {
    if (domains.size(v) > 1) forbid_dominated(graph, domains, v, x, meter);
  }
  meter.spent += 3.0 * static_cast<double>(domains.work());
  double kept = 0;
  for (VarId v = 0; v < x.size(); ++v) kept += domains.size(v) > 1 ? domains.size(v) : 0;
  if (kept >= (1 - kLeastShrinkage) * static_cast<double>(graph.unary.size())) return std::nullopt;

  Restriction restriction(graph, meter);
  for (VarId v = 0; v < x.size(); ++v) {
    if (domains.size(v) == 1) continue;
    States choices{x[v]};
    for (State s = 0; s < graph.states(v); ++s) {
      if (s != x[v] && domains.live(graph.first_state[v] + s)) choices.push_back(s);
    }
    restriction.keep(v, choices);
  }
  return restriction.finish(x);
}

// No two of the variables share a factor, so their order does not matter.
std::optional<Subproblem> drop_variables(const ReducedGraph& graph, const States& x, Meter& meter) {
  enum Fate : std::uint8_t { kOpen, kStays, kGoes };
  std::vector<Fate> fates(x.size(), kOpen);
  std::vector<VarId> going;
  std::vector<VarId> near;
  ListsOf<VarId> neighbours;
  meter.spent += 10 * pass_work(graph);
  for (VarId v = 0; v < x.size(); ++v) {
    if (fates[v] == kStays || !is_cheap(graph, v, near)) continue;
    fates[v] = kGoes;
    for (const VarId u : near) fates[u] = kStays;
    going.push_back(v);
    neighbours.add(near);
  }
  if (static_cast<double>(going.size()) <= kLeastShrinkage * graph.variable_count())
    return std::nullopt;

  Subproblem part;
  GraphBuilder builder(meter);
  std::vector<Index> renamed(x.size(), kNone);
  States same(graph.most_states);
  std::iota(same.begin(), same.end(), 0);
  for (VarId v = 0; v < x.size(); ++v) {
    if (fates[v] == kGoes) continue;
    renamed[v] = builder.add_variable(graph.states(v));
    std::ranges::copy(graph.unary_of(v), builder.table({&renamed[v], 1}).begin());
    part.states.push_back(x[v]);
    part.lift.add(v, std::array{Edge{renamed[v], graph.states(v), 1}},
                  std::span(same).first(graph.states(v)));
  }
  for (std::uint32_t f = 0; f < graph.factor_count(); ++f) {
    near.clear();
    for (const Edge& edge : graph.scope(f)) near.push_back(renamed[edge.variable]);
    if (std::ranges::count(near, kNone) > 0) continue;
    const double* energies = graph.energies_of(f);
    for (double& energy : builder.table(near)) energy += graph.factors[f].multiplier * *energies++;
  }
  States y = x;
  for (std::size_t i = 0; i < going.size(); ++i) {
    send_message(graph, going[i], neighbours[i], renamed, y, builder, part.lift);
    double size = 1;
    for (const VarId u : neighbours[i]) size *= graph.states(u);
    meter.spent += 200 + size * (6.0 + graph.states(going[i])) *
                             static_cast<double>(1 + graph.links_of(going[i]).size());
  }
  part.graph = std::move(builder).finish();
  return part;
}

}  // namespace sepset::search
