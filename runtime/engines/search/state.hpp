#pragma once

#include <algorithm>
#include <cmath>

#include "runtime/reduced_graph/reduced_graph.hpp"

// What the parts of the search share.
namespace sepset::search {

using reduced::Edge;
using reduced::Link;
using reduced::ReducedGraph;
using States = std::vector<State>;

// Energies closer than this, in ratio, may differ by rounding alone.
inline constexpr double kTie = 1e-12;

// Work done, in units of about a nanosecond. It is counted, so the clock changes no answer.
struct Meter {
  const Context& context;
  double spent = 0;

  [[nodiscard]] bool past(double limit) const { return spent >= limit || context.should_stop(); }
};

// A state of positive weight, and its energy without the graph's constant.
struct Candidate {
  States states;
  double energy = kInfinity;

  Candidate() = default;
  Candidate(const ReducedGraph& graph, States x)
      : states(std::move(x)), energy(graph.energy(states)) {}

  [[nodiscard]] bool beats(const Candidate& other) const {
    return energy < other.energy * (1 - kTie);
  }
};

// The best state so far.
struct Incumbent : Candidate {
  double unit = 0;  // if above 0, any two energies differ by a multiple of it

  // A better state has less energy than this.
  [[nodiscard]] double cutoff() const {
    return energy - std::max(kTie * energy, 0.999 * unit - kTie * energy);
  }
  // A tie is taken too: elsewhere on a plateau, there may be a way down.
  void offer(const Candidate& other) {
    if (other.energy <= energy) static_cast<Candidate&>(*this) = other;
  }
};

inline double second_least(std::span<const double> values) {
  double least = kInfinity;
  double second = kInfinity;
  for (const double value : values) {
    second = std::min(second, std::max(least, value));
    least = std::min(least, value);
  }
  return second;
}

// The work of visiting each variable and each place in a scope once.
inline double pass_work(const ReducedGraph& graph) {
  return 2.0 * static_cast<double>(graph.variable_count() + graph.edges.size()) + 20;
}

// The entries of all factors, as if none shared a table.
inline double count_entries(const ReducedGraph& graph) {
  auto entries = static_cast<double>(graph.unary.size());
  for (std::uint32_t f = 0; f < graph.factor_count(); ++f) entries += graph.table_of(f).size;
  return entries;
}

}  // namespace sepset::search
