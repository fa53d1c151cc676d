#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/engines/gibbs/gibbs.hpp"
#include "runtime/engines/gibbs/grid_clusters.hpp"
#include "runtime/support/disjoint_sets.hpp"
#include "runtime/support/no_answer.hpp"
#include "tests/support/brute_force.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_lattices.hpp"

namespace sepset {
namespace {

using grids::GridClusters;
using test::all_variables;
using test::largest_difference;
using test::LatticeRecipe;
using Kind = Task::Kind;
using Labels = std::vector<GridClusters::Label>;
using Weights = LatticeRecipe::Weights;

Lattice lattice_of(const FactorGraph& graph) { return recognize_lattice(graph, {}).value(); }

// A Potts model, built without the recognizer. With no `field` its own terms are flat.
Lattice potts(const Grid& grid, State labels, double field, auto weight_of) {
  Random random(grid.sites());
  Buffer<double> unary(grid.sites() * labels);
  for (double& energy : unary) energy = field * random.uniform();
  std::vector<double> table(static_cast<std::size_t>(labels) * labels);
  for (std::size_t i = 0; i < table.size(); ++i) table[i] = i % (labels + 1) == 0 ? 0 : 1;
  Lattice lattice{grid, {0, static_cast<VarId>(grid.sites())}, labels, share(std::move(unary))};
  for (int d = 0; d < grid.directions(); ++d) {
    Buffer<double> weights(grid.sites());
    for (double& weight : weights) weight = weight_of(random);
    lattice.directions.push_back(
        {classify_interaction(labels, table), 1, share(std::move(weights))});
  }
  return lattice;
}

// The probability of each pair of labels at each edge: by enumeration, or by cluster moves alone.
std::vector<double> edge_marginals(const Lattice& lattice, std::size_t moves) {
  const auto labels = static_cast<std::size_t>(lattice.labels);
  std::vector<std::pair<std::size_t, std::size_t>> edges;
  for_each_edge(lattice, 0, lattice.grid.rows,
                [&](const LatticeEdge& edge) { edges.emplace_back(edge.p, edge.q); });
  std::vector<double> shares(edges.size() * labels * labels);
  double total = 0;
  Labels x(lattice.sites.count);
  const auto add = [&](double weight) {
    for (std::size_t e = 0; e < edges.size(); ++e)
      shares[(e * labels + x[edges[e].first]) * labels + x[edges[e].second]] += weight;
    total += weight;
  };
  const Context context;
  GridClusters clusters(lattice, context);
  for (std::size_t move = 0; move < moves; ++move) {
    clusters.resample(x, Random(move));
    add(1);
  }
  for (std::size_t p = moves == 0 ? 0 : x.size(); p < x.size();) {
    add(std::exp(-energy_of(lattice, std::vector<State>(x.begin(), x.end()))));
    for (p = 0; p < x.size() && ++x[p] == labels; ++p) x[p] = 0;
  }
  for (double& share : shares) share /= total;
  return shares;
}

TEST_CASE("cluster moves alone agree with enumeration") {
  const std::array<Grid, 7> shapes{
      {{2, 4},
       {3, 3, 4, true},
       {2, 3, 8},
       {3, 3, 8, true},
       {.rows = 4, .cols = 2, .connect = 6, .slices = 2},
       {.rows = 4, .cols = 2, .connect = 26, .slices = 2},
       {.rows = 6, .cols = 2, .connect = 18, .wrap = true, .slices = 3}}};
  for (const Grid& grid : shapes) {
    for (const State labels : {2, 3}) {
      if (labels == 3 && grid.sites() > 8) continue;
      for (const double field : {0.0, 1.0}) {
        CAPTURE(grid.rows, grid.cols, grid.connect, labels, field);
        const Lattice lattice = potts(grid, labels, field, [&](Random& random) {
          return (6 * random.uniform() - 2) / std::min(grid.connect, 8);
        });
        CHECK(largest_difference(edge_marginals(lattice, 20000), edge_marginals(lattice, 0)) <
              0.02);
      }
    }
  }
}

TEST_CASE("bonds that never break give the connected components, on any number of threads") {
  const std::array<Grid, 6> shapes{
      {{7, 64, 4, true},
       {9, 129, 8, true},
       {300, 191, 8},
       {301, 130, 4, true},
       {.rows = 12, .cols = 70, .connect = 18, .slices = 3},
       {.rows = 600, .cols = 65, .connect = 26, .wrap = true, .slices = 30}}};
  for (const Grid& grid : shapes) {
    CAPTURE(grid.rows, grid.cols, grid.connect);
    const Lattice lattice = potts(grid, 5, 0, [&](Random& random) {
      return random.uniform() < 1.7 / grid.connect ? 100 : 0;
    });
    DisjointSets components(grid.sites());
    for_each_edge(lattice, 0, grid.rows,
                  [&](const LatticeEdge& edge) { components.unite(edge.p, edge.q); });
    // Twenty-four moves give each site a history, which no other component shares.
    const auto histories = [&](int threads) {
      const Context context{.threads = threads};
      GridClusters clusters(lattice, context);
      Labels x(grid.sites());
      std::vector<std::uint64_t> history(x.size());
      for (std::uint64_t move = 0; move < 24; ++move) {
        clusters.resample(x, Random(move));
        for (std::size_t p = 0; p < x.size(); ++p) history[p] = 5 * history[p] + x[p];
      }
      return history;
    };
    const std::vector<std::uint64_t> history = histories(1);
    CHECK((history == histories(2)));
    std::vector<std::uint64_t> of_roots;
    std::size_t strays = 0;
    for (std::uint32_t p = 0; p < history.size(); ++p) {
      strays += history[p] != history[components.find(p)] ? 1 : 0;
      if (components.find(p) == p) of_roots.push_back(history[p]);
    }
    CHECK(strays == 0);
    std::ranges::sort(of_roots);
    CHECK((std::ranges::adjacent_find(of_roots) == of_roots.end()));
  }
}

TEST_CASE("chains with cluster moves agree with enumeration") {
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    LatticeRecipe recipe = test::random_recipe(seed, 3, 3, 3);
    recipe.form = LatticeRecipe::Form::potts;
    recipe.coupling = (seed % 4 == 0 ? -4.0 : 6.0) / recipe.grid.connect;
    recipe.field = 0.3;
    const FactorGraph graph = test::random_lattice(recipe, seed);
    const Task task{Kind::marginals, all_variables(graph)};
    const std::vector<double> wanted = test::BruteForce(graph).marginals(task.targets);
    const Solution got =
        grid_gibbs_with({.clusters = true}, lattice_of(graph), task, {.sweeps = 4000}, {}).value();
    CHECK(largest_difference(got.probabilities, wanted) < 0.03);
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i] == 0) CHECK(got.probabilities[i] == 0);
    }
  }
}

TEST_CASE("clusters are for strong edges and weak data") {
  const auto gains = [](const LatticeRecipe& recipe) {
    return gibbs_moves_clusters(test::random_lattice(recipe, 1), {});
  };
  const Grid grid{.rows = 40, .cols = 40};
  CHECK(gains({.grid = grid, .coupling = 0.88, .field = 0}));
  CHECK(gains({.grid = grid, .coupling = -0.88, .field = 0.05}));
  CHECK(gains({.grid = grid, .labels = 5, .coupling = 1.2, .field = 0, .pinned = 0.01}));
  CHECK(!gains({.grid = grid, .coupling = 0.5, .field = 0}));
  CHECK(!gains({.grid = grid, .coupling = 2, .field = 1}));
  CHECK(!gains({.grid = grid, .coupling = 2, .field = 0, .pinned = 0.3}));
  CHECK(!gains({.grid = grid, .labels = 3, .coupling = -2, .field = 0}));
  CHECK(!gains(
      {.grid = grid, .labels = 4, .form = LatticeRecipe::Form::linear, .coupling = 4, .field = 0}));
}

TEST_CASE("plain chains that converge keep their draws") {
  const FactorGraph graph =
      test::random_lattice({.grid = {24, 24}, .coupling = 0.68, .field = 0}, 1);
  REQUIRE(gibbs_moves_clusters(graph, {}));
  const Task task{Kind::sample, all_variables(graph), 4};
  CHECK(solve_gibbs(graph, task, {}, {}).states ==
        grid_gibbs(lattice_of(graph), task, {}, {}).value().states);
}

TEST_CASE("turning a frozen glass over is not convergence") {
  const FactorGraph graph = test::random_lattice(
      {.grid = {48, 48}, .weights = Weights::mixed, .coupling = 6, .field = 0}, 1);
  const Task task{Kind::marginals, all_variables(graph)};
  const Solution got = grid_gibbs_with({.clusters = true}, lattice_of(graph), task, {}, {}).value();
  CHECK(!*got.summary.converged);
}

TEST_CASE("the clusters are priced before they are allocated") {
  const Lattice lattice = potts({200, 200}, 2, 0.1, [](Random&) { return 1.0; });
  const Context context{.memory_bytes = 100000};
  CHECK_THROWS_AS(GridClusters(lattice, context), NoAnswer);
}

}  // namespace
}  // namespace sepset
