#include "runtime/engines/gibbs/clusters.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/reduced_graph/moves.hpp"
#include "runtime/support/disjoint_sets.hpp"

namespace sepset::mcmc {

State draw_turn(std::span<double> energies, Random& random) {
  reduced::to_probabilities(energies);
  State turn = 0;
  double ahead = random.uniform();
  for (State s = 0; s < std::ssize(energies) && ahead >= 0; ahead -= energies[s++]) {
    if (energies[s] > 0) turn = s;
  }
  return turn;
}

}  // namespace sepset::mcmc

namespace sepset::reduced {

ClusterMoves::ClusterMoves(const ReducedGraph& graph) : graph_(graph), fields_(graph.unary) {
  std::vector<bool> pinned(graph.variable_count());
  for (std::uint32_t f = 0; f < graph.factor_count(); ++f) {
    if (add_bond(f)) continue;
    for (const Edge& edge : graph.scope(f)) pinned[edge.variable] = true;
  }
  const auto is_stuck = [&](const Bond& bond) { return pinned[bond.first] && pinned[bond.second]; };
  std::erase_if(bonds_, is_stuck);
  for (VarId v = 0; v < pinned.size(); ++v) {
    if (pinned[v]) pinned_.push_back(v);
  }
}

bool ClusterMoves::add_bond(std::uint32_t f) {
  const std::span<const Edge> scope = graph_.scope(f);
  if (scope.size() != 2 || scope[0].states != scope[1].states || graph_.table_of(f).has_zeros())
    return false;
  const double multiplier = graph_.factors[f].multiplier;
  const double* const e = graph_.energies_of(f);
  const auto states = static_cast<std::size_t>(scope[0].states);
  const RunIndex* const runs = graph_.table_of(f).runs;
  double strength = runs != nullptr ? e[Sparsity::kBackground] : e[1] - e[0];
  if (runs != nullptr) {
    if (runs->sparsity().listed() != states) return false;
    for (State s = 0; s < scope[0].states; ++s) {
      if (e[runs->place(std::array{s, s}.data())] != 0) return false;
    }
  } else if (states == 2) {
    strength = (e[1] + e[2] - e[0] - e[3]) / 2;
    fields_[graph_.first_state[scope[0].variable] + 1] += multiplier * (e[2] - e[0] - strength);
    fields_[graph_.first_state[scope[1].variable] + 1] += multiplier * (e[1] - e[0] - strength);
  } else {
    for (std::size_t i = 0; i < states * states; ++i) {
      if (strength < 0 || e[i] != e[i % (states + 1) == 0 ? 0 : 1]) return false;
    }
  }
  bonds_.push_back({scope[0].variable, scope[1].variable, multiplier * strength});
  return true;
}

double ClusterMoves::work() const {
  return bonds_.empty() ? 0 : static_cast<double>(8 * bonds_.size() + 8 * fields_.size());
}

void ClusterMoves::resample(std::span<State> x, Random random, double coldness) const {
  if (bonds_.empty()) return;
  DisjointSets clusters(x.size());
  double strength = 0;
  double breaks = 1;
  for (const Bond& bond : bonds_) {
    if ((x[bond.first] == x[bond.second]) != (bond.strength > 0)) continue;
    if (bond.strength != strength) {
      strength = bond.strength;
      breaks = std::exp(-coldness * std::abs(strength));
    }
    if (random.uniform() >= breaks) clusters.unite(bond.first, bond.second);
  }
  Buffer<double> energies(fields_.size(), 0.0);
  for (VarId v = 0; v < x.size(); ++v) {
    double* const sums = &energies[graph_.first_state[clusters.find(v)]];
    const double* const field = &fields_[graph_.first_state[v]];
    for (State turn = 0, states = graph_.states(v); turn < states; ++turn)
      sums[turn] += field[mcmc::turned(x[v], turn, states)];
  }
  std::vector<State> turns(x.size(), kFree);
  for (const VarId v : pinned_) turns[clusters.find(v)] = 0;
  for (VarId v = 0; v < x.size(); ++v) {
    State& turn = turns[clusters.find(v)];
    const State states = graph_.states(v);
    if (turn == kFree) {
      const std::span<double> weights(&energies[graph_.first_state[v]], states);
      for (double& energy : weights) energy = energy < kInfinity ? coldness * energy : energy;
      turn = mcmc::draw_turn(weights, random);
    }
    x[v] = mcmc::turned(x[v], turn, states);
  }
}

}  // namespace sepset::reduced
