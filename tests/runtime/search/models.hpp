#pragma once

#include "runtime/engines/search/state.hpp"
#include "tests/runtime/reduced_graph/models.hpp"
#include "tests/support/random_graphs.hpp"

namespace sepset::test {

// Random terms on many of the pairs and some triples, so that no variable is cheap to eliminate.
// The seed also picks among real and whole energies, zeros, and states that must differ.
inline FactorGraph dense_graph(std::uint64_t seed, VarId count, State states) {
  Random random(seed);
  FactorGraph graph;
  graph.add_block(count, states);
  const bool whole = seed % 2 == 0;
  const double zeros = seed % 3 == 1 ? 0.12 : 0;
  const auto add = [&](const std::vector<VarId>& scope) {
    Buffer<double> table(static_cast<std::size_t>(std::pow(states, scope.size())));
    for (double& energy : table) {
      energy = whole ? random.below(3) : 4 * random.uniform() - 2;
      if (scope.size() > 1 && random.uniform() < zeros) energy = kInfinity;
    }
    add_energies(graph, scope, std::move(table));
  };
  for (VarId a = 0; a < count; ++a) {
    add({a});
    for (VarId b = 0; b < a; ++b) {
      if (seed % 3 == 2 && a / states == b / states) {
        add_energies(graph, {a, b},
                     pair_table(states, [](State s, State t) { return s == t ? kInfinity : 0; }));
      } else if (random.below(4) > 0) {
        add({b, a});
      } else if (b > 0 && seed % 5 == 0) {
        add({a, random.below(b), b});
      }
    }
  }
  return graph;
}

// Of about a thousand joint states.
inline FactorGraph small_dense_graph(std::uint64_t seed) {
  return seed / 6 % 2 == 0 ? dense_graph(seed, 10, 2) : dense_graph(seed, 6, 3);
}

// A square grid of random couplings, which no relaxation bounds well.
inline FactorGraph spin_glass(VarId side, std::uint64_t seed) {
  Random random(seed);
  FactorGraph graph;
  graph.add_block(side * side, 2);
  for (VarId v = 0; v < side * side; ++v) {
    add_energies(graph, {v}, {0, 0.2 * random.uniform()});
    for (const VarId u : {v / side * side + (v + 1) % side, (v + side) % (side * side)}) {
      const double coupling = 2 * random.uniform() - 1;
      add_energies(graph, {v, u}, {coupling, -coupling, -coupling, coupling});
    }
  }
  return graph;
}

}  // namespace sepset::test
