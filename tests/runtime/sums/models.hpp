#pragma once

#include <array>
#include <cmath>

#include "runtime/dispatch/solve.hpp"
#include "runtime/support/random.hpp"
#include "tests/support/brute_force.hpp"

namespace sepset::test {

inline Solution ask(const FactorGraph& graph, const Task& task, const Engine& engine,
                    const Context& context = {}) {
  return solve(graph, {&task, 1}, engine, context).front();
}

inline Task log_z_task() { return {.kind = Task::Kind::log_z}; }
inline Task marginals_task(const FactorGraph& graph) {
  return {.kind = Task::Kind::marginals, .targets = all_variables(graph)};
}

struct Web {
  VarId variables = 20;
  State states = 2;
  double density = 0.6;  // the chance that a pair has a term
  double strength = 0.5;
  double zeros = 0;  // the chance that a term forbids one pair of states, but never (0, 0)
};

// Wide for its size, with random energies.
inline FactorGraph web(std::uint64_t seed, const Web& shape) {
  Random random(seed);
  FactorGraph graph;
  graph.add_block(shape.variables, shape.states);
  const auto energies = [&](State count) {
    Buffer<double> table(count);
    for (double& energy : table) energy = shape.strength * (2 * random.uniform() - 1);
    return table;
  };
  for (VarId v = 0; v < shape.variables; ++v) {
    graph.add_factor(std::array{v}, Tables::Scale::energy, energies(shape.states));
    for (VarId u = 0; u < v; ++u) {
      if (random.uniform() >= shape.density) continue;
      Buffer<double> table = energies(shape.states * shape.states);
      if (random.uniform() < shape.zeros) table[1 + random.below(table.size() - 1)] = kInfinity;
      graph.add_factor(std::array{u, v}, Tables::Scale::energy, std::move(table));
    }
  }
  return graph;
}

// Clauses of three, on variables that are at most `reach` apart.
inline FactorGraph random_formula(std::uint64_t seed, VarId variables, int clauses, VarId reach) {
  Random random(seed);
  FactorGraph graph;
  graph.add_block(variables, 2);
  while (clauses > 0) {
    const VarId first = random.below(variables);
    const std::array scope{first, (first + random.below(reach)) % variables,
                           (first + random.below(reach)) % variables};
    if (scope[0] == scope[1] || scope[0] == scope[2] || scope[1] == scope[2]) continue;
    Buffer<double> table(8, 1.0);
    table[random.below(8)] = 0;
    graph.add_factor(scope, Tables::Scale::weight, std::move(table));
    --clauses;
  }
  return graph;
}

// Spins that all attract each other, so that there are two modes, in a weak field.
struct Magnet {
  VarId spins = 40;
  double coupling = 0.1;
  double field = 0.01;

  [[nodiscard]] FactorGraph graph() const {
    FactorGraph result;
    result.add_block(spins, 2);
    for (VarId v = 0; v < spins; ++v) {
      result.add_factor(std::array{v}, Tables::Scale::energy, {field, -field});
      for (VarId u = 0; u < v; ++u) {
        result.add_factor(std::array{u, v}, Tables::Scale::energy,
                          {-coupling, coupling, coupling, -coupling});
      }
    }
    return result;
  }
  // That a spin is up, by summing over how many are.
  [[nodiscard]] double probability() const {
    double total = 0;
    double up = 0;
    for (VarId k = 0; k <= spins; ++k) {
      const double m = 2.0 * k - spins;
      const double weight = std::exp(field * m + coupling * m * m / 2 - std::lgamma(k + 1.0) -
                                     std::lgamma(spins - k + 1.0));
      total += weight;
      up += weight * k / spins;
    }
    return up / total;
  }
};

}  // namespace sepset::test
