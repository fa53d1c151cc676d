#include "runtime/engines/gibbs/exchanges.hpp"

#include <algorithm>
#include <cmath>

namespace sepset::reduced {
namespace {

bool forbids_equal_states(const ReducedGraph& graph, std::uint32_t f) {
  const std::span<const Edge> scope = graph.scope(f);
  if (scope.size() != 2 || scope[0].states != scope[1].states) return false;
  const RunIndex* const runs = graph.table_of(f).runs;
  const std::size_t step = scope[0].stride + scope[1].stride;
  for (State s = 0; s < scope[0].states; ++s) {
    const std::size_t entry = runs != nullptr ? runs->place(std::array{s, s}.data()) : s * step;
    if (graph.energies_of(f)[entry] < kInfinity) return false;
  }
  return true;
}

// Of the terms that mention v or u, each once.
double energy_at(const ReducedGraph& graph, VarId v, VarId u, const State* x) {
  double energy = graph.unary_of(v)[x[v]] + graph.unary_of(u)[x[u]];
  for (const Link link : graph.links_of(v)) energy += graph.factor_energy(link.factor, x);
  for (const Link link : graph.links_of(u)) {
    const std::span<const Edge> scope = graph.scope(link.factor);
    if (std::ranges::count(scope, v, &Edge::variable) > 0) continue;
    energy += graph.factor_energy(link.factor, x);
  }
  return energy;
}

}  // namespace

Exchanges::Exchanges(const ReducedGraph& graph, const std::vector<bool>& skipped) : graph_(graph) {
  if (!graph.has_zeros) return;
  for (VarId v = 0; v < graph.variable_count(); ++v) {
    if (skipped[v]) continue;
    const std::size_t before = partners_.total();
    for (const Link link : graph.links_of(v)) {
      if (!forbids_equal_states(graph, link.factor)) continue;
      const std::span<const Edge> scope = graph.scope(link.factor);
      partners_.push(scope[scope[0].variable == v ? 1 : 0].variable);
    }
    if (partners_.total() == before) continue;
    sites_.push_back(v);
    partners_.close();
  }
}

// The choice of pair does not depend on x and a swap undoes itself, so drawing between the two
// states by their weights leaves the distribution unchanged.
void Exchanges::resample(std::span<State> x, Random random, double coldness) const {
  for (Index i = 0; i < sites_.size(); ++i) {
    const VarId v = sites_[i];
    const VarId u = partners_[i][random.below(partners_[i].size())];
    const double before = energy_at(graph_, v, u, x.data());
    std::swap(x[v], x[u]);
    const double rise = energy_at(graph_, v, u, x.data()) - before;
    const bool accepted = random.uniform() < 1 / (1 + std::exp(coldness * rise));
    if (!accepted) std::swap(x[v], x[u]);
  }
}

}  // namespace sepset::reduced
