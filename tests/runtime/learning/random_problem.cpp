#include "tests/runtime/learning/random_problem.hpp"

#include <cmath>

#include "runtime/formula/evaluator.hpp"
#include "runtime/formula/symbol.hpp"
#include "tests/support/brute_force.hpp"

namespace sepset::test {

using formula::Op, formula::Symbol;
using learning::Factors, learning::ParameterBlock, learning::Scalar;

Scalar RandomProblem::add_table(ParameterBlock::Space space, std::span<const State> shape) {
  ParameterBlock block{space, problem.blocks.empty() ? 0 : problem.blocks.back().end()};
  Scalar index = 0.0;
  for (std::size_t c = 0; c < shape.size(); ++c) {
    index = builder_.make(Op::step, {index, builder_.leaf(Op::axis, c), 1.0 * shape[c]});
    const bool is_row = space == ParameterBlock::Space::simplex && c + 1 == shape.size();
    (is_row ? block.order : block.count) *= shape[c];
  }
  const std::array in{builder_.make(Op::add, {index, static_cast<double>(block.first)})};
  problem.blocks.push_back(block);
  return builder_.make({.op = Op::parameter,
                        .slot = static_cast<std::uint32_t>(problem.blocks.size() - 1),
                        .operands = in});
}

// It differs between instances, and part of it depends on parameters but on no instance.
Scalar RandomProblem::add_curve(Factors& factors) {
  factors.inputs.push_back({IndexColumn::affine(0, 1)});
  const Symbol scale(builder_, add_table(ParameterBlock::Space::positive, {}));
  const Symbol chance(builder_, add_table(ParameterBlock::Space::probability, {}));
  Symbol angle(builder_, builder_.leaf(Op::input, 0));
  for (std::size_t c = 0; c < factors.scope.size(); ++c) {
    angle = angle * 1.7 + of(Op::exp, chance * scale.with(builder_.leaf(Op::axis, c)) * 0.3);
  }
  return (of(Op::sqrt, scale) * of(Op::sin, angle)).value;
}

RandomProblem::RandomProblem(std::uint64_t seed, const GraphRecipe& recipe, bool only_tables) {
  const FactorGraph graph = random_graph(seed, recipe);
  Random random(seed);
  problem.arrays = graph.blocks;
  problem.cardinality = graph.cardinalities();
  for (const FactorGroup& group : graph.groups) {
    Factors factors{group.count, group.scope, group.conditional ? 1U : 0U};
    const std::uint32_t kind = only_tables ? 1 : random.below(3);
    if (kind == 0) {
      factors.tables = group.tables;
    } else if (kind == 2) {
      factors.energy = add_curve(factors);
      factors.normalize = group.conditional;
    } else if (group.conditional) {
      const Symbol entry(builder_, add_table(ParameterBlock::Space::simplex, group.shape));
      factors.energy = (-ln(entry)).value;
    } else {
      factors.energy = add_table(ParameterBlock::Space::real, group.shape);
    }
    problem.factors.push_back(std::move(factors));
  }
  add_table(ParameterBlock::Space::real, {});  // which nothing mentions

  problem.evidence.assign(graph.variable_count(), formula::kNaN);
  for (VarId v = 0; v < graph.variable_count(); ++v) {
    if (random.uniform() < 0.8) sample.columns.push_back(v);
    const bool is_column = !sample.columns.empty() && sample.columns.back() == v;
    problem.given.push_back(is_column && !only_tables && random.uniform() < 0.2);
  }
  const double blanks = seed % 3 * 0.3;
  for (std::size_t line = 1; line <= 12; ++line) {
    std::vector<double> row;
    row.reserve(sample.columns.size());
    for (const VarId v : sample.columns) {
      const bool may_be_blank = !problem.given[v] || recipe.kind == GraphRecipe::Kind::directed;
      row.push_back(may_be_blank && random.uniform() < blanks
                        ? formula::kNaN
                        : random.below(problem.cardinality[v]));
    }
    sample.add(row, 0.5 + random.below(3), line);
  }
}

FactorGraph RandomProblem::graph_at(std::span<const double> values) const {
  FactorGraph graph{problem.arrays};
  for (const Factors& factors : problem.factors) {
    FactorGroup& group = graph.groups.emplace_back(FactorGroup{factors.count, factors.scope});
    formula::Space space{factors.count, factors.inputs, {}, values};
    for (std::uint32_t c = 0; c < factors.scope.size(); ++c) {
      space.axes.push_back({c, group.shape.emplace_back(problem.cardinality[factors.scope[c][0]])});
    }
    if (factors.tables) {
      group.tables = *factors.tables;
      continue;
    }
    Buffer<double> energies = formula::Evaluator(factors.energy, space, formula::Need::rough)
                                  .table(space, {}, [](const formula::Run&) {})
                                  .values;
    for (std::size_t at = 0; at < energies.size() && factors.normalize; at += group.shape.back()) {
      const std::span<double> row(&energies[at], group.shape.back());
      double sum = 0;
      for (const double energy : row) sum += std::exp(-energy);
      for (double& energy : row) energy += std::log(sum);
    }
    const std::size_t size = energies.size() / factors.count;
    group.tables = Tables::packed(Tables::Scale::energy, size, std::move(energies));
  }
  return graph;
}

double RandomProblem::log_likelihood(std::span<const double> values) const {
  const FactorGraph graph = graph_at(values);
  double total = 0;
  for (std::size_t i = 0; i < sample.size(); ++i) {
    FactorGraph observed = graph;
    FactorGraph given = graph;
    for (std::size_t c = 0; c < sample.columns.size(); ++c) {
      const VarId v = sample.columns[c];
      if (std::isnan(sample.row(i)[c])) continue;
      observed.clamp(v, static_cast<State>(sample.row(i)[c]));
      if (problem.given[v]) given.clamp(v, observed.clamped[v]);
    }
    const BruteForce joint(observed);
    if (!joint.possible()) return -kInfinity;
    total += sample.weights[i] * (joint.log_z() - BruteForce(given).log_z());
  }
  return total;
}

double RandomProblem::log_pseudolikelihood(std::span<const double> values) const {
  const FactorGraph graph = graph_at(values);
  double total = 0;
  for (std::size_t i = 0; i < sample.size(); ++i) {
    const std::vector<State> states(sample.row(i).begin(), sample.row(i).end());
    for (VarId v = 0; v < states.size(); ++v) {
      std::vector<State> other = states;
      double sum = 0;
      for (other[v] = 0; other[v] < problem.cardinality[v]; ++other[v]) {
        sum += std::exp(energy_of(graph, states) - energy_of(graph, other));
      }
      if (!problem.given[v]) total -= sample.weights[i] * std::log(sum);
    }
  }
  return total;
}

}  // namespace sepset::test
