#include "tests/support/random_lattices.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/support/random.hpp"

namespace sepset::test {
namespace {

using Form = LatticeRecipe::Form;
using Spelling = LatticeRecipe::Spelling;
using Weights = LatticeRecipe::Weights;

Buffer<double> edge_table(const LatticeRecipe& recipe, Random& random) {
  const double last = recipe.labels - 1;
  const double cut = 1 + random.uniform() * last * 0.7;
  Buffer<double> table;
  for (State a = 0; a < recipe.labels; ++a) {
    for (State b = 0; b < recipe.labels; ++b) {
      const double gap = std::abs(a - b);
      const std::array values{std::min(gap, 1.0),
                              gap / last,
                              std::min(gap / cut, 1.0),
                              gap * gap / (last * last),
                              std::min(gap * gap / (cut * cut), 1.0),
                              std::sqrt(gap / last),
                              random.uniform()};
      table.push_back(values[static_cast<std::size_t>(recipe.form)]);
    }
  }
  return table;
}

Buffer<double> edge_weights(const LatticeRecipe& recipe, Random& random) {
  Buffer<double> weights(recipe.grid.edges(), recipe.coupling);
  if (recipe.weights == Weights::equal) return weights;
  for (std::size_t i = 1; i < weights.size(); ++i) {
    const double size = random.below(8) == 0 ? 0 : 2 * random.uniform();
    weights[i] *= recipe.weights == Weights::mixed && random.below(3) == 0 ? -size : size;
  }
  return weights;
}

void add_unaries(const LatticeRecipe& recipe, Random& random, FactorGraph& graph) {
  const auto labels = static_cast<std::size_t>(recipe.labels);
  const std::size_t sites = recipe.grid.sites();
  Buffer<double> energies(sites * labels);
  for (VarId p = 0; p < sites; ++p) {
    const std::uint32_t allowed = random.below(recipe.labels);
    for (std::size_t k = 0; k < labels; ++k) {
      const bool forbidden = random.uniform() < recipe.forbidden && k != allowed;
      energies[p * labels + k] = forbidden ? kInfinity : 2 * recipe.field * random.uniform();
    }
    if (random.uniform() < recipe.pinned) graph.clamp(p, static_cast<State>(allowed));
  }
  FactorGroup group{sites, {IndexColumn::affine(0, 1)}, {recipe.labels}};
  if (recipe.spelling == Spelling::packed) {
    Buffer<double> prior(labels);
    for (double& weight : prior) weight = 0.5 + random.uniform();
    group.tables = Tables::shared(Tables::Scale::weight, std::move(prior));
    graph.groups.push_back(group);
  }
  group.tables = Tables::packed(Tables::Scale::energy, labels, std::move(energies));
  graph.groups.push_back(group);
}

void list_edges(FactorGroup& group, Buffer<double>& weights, bool symmetric, Random& random) {
  std::array<Buffer<VarId>, 2> ends;
  Buffer<double> kept;
  for_each_scope(group.scope, group.count, [&](std::size_t i, std::span<const VarId> scope) {
    if (weights[i] == 0) return;
    const std::uint32_t first = symmetric ? random.below(2) : 0;
    ends[0].push_back(scope[first]);
    ends[1].push_back(scope[1 - first]);
    kept.push_back(weights[i]);
  });
  weights = std::move(kept);
  group.count = weights.size();
  group.scope = {IndexColumn::listed(0, std::move(ends[0])),
                 IndexColumn::listed(0, std::move(ends[1]))};
}

void add_edges(const LatticeRecipe& recipe, Random& random, FactorGraph& graph) {
  const Grid& grid = recipe.grid;
  Buffer<double> table = edge_table(recipe, random);
  Buffer<double> weights = edge_weights(recipe, random);
  FactorGroup group{grid.edges(),
                    {IndexColumn::edge_end(0, grid, 0), IndexColumn::edge_end(0, grid, 1)},
                    {recipe.labels, recipe.labels}};
  if (recipe.spelling == Spelling::listed) {
    list_edges(group, weights, recipe.form != Form::general, random);
  }
  if (recipe.spelling == Spelling::packed) {
    Buffer<double> tables;
    for (const double weight : weights) {
      const double constant = 0.5 + random.uniform();
      for (const double energy : table) tables.push_back(std::exp(-weight * energy - constant));
    }
    group.tables = Tables::packed(Tables::Scale::weight, table.size(), std::move(tables));
  } else if (recipe.weights == Weights::equal) {
    for (double& energy : table) energy *= recipe.coupling;
    group.tables = Tables::shared(Tables::Scale::energy, std::move(table));
  } else {
    group.tables = Tables::scaled(std::move(table), std::move(weights));
  }
  if (group.count > 0) graph.groups.push_back(std::move(group));
}

}  // namespace

FactorGraph random_lattice(const LatticeRecipe& recipe, std::uint64_t seed) {
  Random random(seed);
  FactorGraph graph;
  graph.add_block(static_cast<VarId>(recipe.grid.sites()), recipe.labels, recipe.grid.cols,
                  VariableBlock::Role::declared, recipe.grid.volume() ? recipe.grid.slices : 0);
  graph.constant_energy = random.uniform();
  add_unaries(recipe, random, graph);
  add_edges(recipe, random, graph);
  return graph;
}

LatticeRecipe random_recipe(std::uint64_t seed, std::uint32_t rows, std::uint32_t cols,
                            State labels) {
  Random random = Random(seed).keyed(1);
  return {.grid = {.rows = 2 + random.below(rows - 1),
                   .cols = 2 + random.below(cols - 1),
                   .connect = random.below(3) == 0 ? 8 : 4,
                   .wrap = random.below(3) == 0},
          .labels = 2 + static_cast<State>(random.below(labels - 1)),
          .form = static_cast<Form>(random.below(7)),
          .weights = static_cast<Weights>(random.below(3)),
          .spelling = static_cast<Spelling>(random.below(3)),
          .pinned = random.below(3) == 0 ? 0.2 : 0,
          .forbidden = random.below(3) == 0 ? 0.2 : 0};
}

}  // namespace sepset::test
