// The grid kernels against the general path, and two threads against one.
#include <cmath>

#include "runtime/dispatch/optimizers.hpp"
#include "runtime/engines/graph_cuts/graph_cut.hpp"
#include "runtime/engines/graph_cuts/moves.hpp"
#include "runtime/engines/trws/trws.hpp"
#include "runtime/pairwise/model.hpp"
#include "runtime/support/no_answer.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_lattices.hpp"
#include "tests/support/simd_targets.hpp"

namespace sepset::test {
namespace {

using Form = LatticeRecipe::Form;
using Weights = LatticeRecipe::Weights;

// The same model, with nothing to show that it is a grid.
FactorGraph as_list(FactorGraph graph) {
  graph.blocks[0].cols = 0;
  REQUIRE_FALSE(recognize_lattice(graph, {}));
  return graph;
}

bool is_vectorized(const FactorGraph& graph) {
  const Context context;
  return pairwise::Trws(*pairwise::pairwise_model(graph, context), context).vectorized();
}

// Every form that the vector kernel has, in turn.
LatticeRecipe kernel_recipe(std::uint64_t seed, int connect) {
  const auto form = static_cast<Form>(seed % 7);
  const bool special = form != Form::metric && form != Form::general;
  LatticeRecipe recipe{
      .grid = {16 + static_cast<std::uint32_t>(seed % 5),
               seed % 4 == 0 ? 131U : 17 + static_cast<std::uint32_t>(seed), connect},
      .labels = 2 + static_cast<State>(seed * 5 % 8),
      .form = form,
      .coupling = 1,
      .pinned = seed % 2 == 0 ? 0 : 0.05,
      .forbidden = seed % 3 == 0 ? 0.1 : 0};
  if (special && seed % 3 != 1) recipe.weights = Weights::positive;
  if (recipe.labels == 2 && seed > 0) recipe.weights = Weights::mixed;
  return recipe;
}

// Six labels under Potts, one of two truncated linear terms, or a truncated quadratic.
FactorGraph whole_numbers(const Grid& grid, std::uint64_t seed) {
  FactorGraph graph = random_lattice({.grid = grid, .labels = 6, .pinned = 0.02}, seed);
  Buffer<double> unary = *graph.groups[0].tables.values;
  for (double& energy : unary) energy = std::round(energy * 6);
  Buffer<double> edge;
  for (int entry = 0; entry < 36; ++entry) {
    const int gap = std::abs(entry / 6 - entry % 6);
    edge.push_back(std::array{2 * std::min(gap, 1), std::min(2 * gap, 3), std::min(gap, 4),
                              std::min(gap * gap, 6)}[seed % 4]);
  }
  graph.groups[0].tables.values = share(std::move(unary));
  graph.groups[1].tables.values = share(std::move(edge));
  return graph;
}

void check_vectorized(const FactorGraph& graph) {
  REQUIRE(is_vectorized(graph));
  const Solution general = solve_trws(as_list(graph), {}, {.iterations = 30}, {});
  const Solution grid = solve_trws(graph, {}, {.iterations = 30}, {.threads = 1});
  CHECK(grid.lower_bound <= general.energy);
  CHECK(general.lower_bound <= grid.energy);
  // They differ in the shares at the borders, so they take slightly different courses.
  const double margin = 0.002 * std::abs(general.energy);
  CHECK(*grid.lower_bound == Approx(*general.lower_bound).margin(margin));
  CHECK(grid.energy - general.energy <= 0.3 * (general.energy - *general.lower_bound) + margin);

  const Solution brief = solve_trws(graph, {}, {.iterations = 3}, {.threads = 1});
  for_each_simd_target([&](const char* target) {
    CAPTURE(target);
    const Solution again = solve_trws(graph, {}, {.iterations = 3}, {.threads = 2});
    CHECK(again.states == brief.states);
    CHECK(again.lower_bound == brief.lower_bound);
  });
}

}  // namespace

TEST_CASE("cuts agree on the grid and the list, across seams and threads") {
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph = random_lattice({.grid = {400, 45, seed % 2 == 0 ? 4 : 8, seed >= 2},
                                              .weights = Weights::positive,
                                              .coupling = seed % 2 == 0 ? 0.6 : 0.25,
                                              .pinned = 0.01},
                                             seed);
    const Solution grid = solve_graph_cut(graph, {}, {}, {.threads = 1});
    CHECK(grid.energy == Approx(solve_graph_cut(as_list(graph), {}, {}, {}).energy).epsilon(1e-12));
    CHECK(grid.states == solve_graph_cut(graph, {}, {}, {.threads = 2}).states);
  }
}

TEST_CASE("a cut is exact where one excess has to meet many small ones") {
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    CAPTURE(seed);
    const LatticeRecipe recipe{
        .grid = {15, 15}, .weights = Weights::positive, .field = 0.01 * (seed + 1), .pinned = 0.02};
    const FactorGraph graph = random_lattice(recipe, seed);
    const Solution bounded = solve_trws(graph, {}, {.iterations = 5000}, {});
    REQUIRE(bounded.summary.exact);
    CHECK(solve_graph_cut(graph, {}, {}, {}).energy == Approx(bounded.energy).epsilon(1e-11));
  }
}

TEST_CASE("the bound of trws meets the cut") {
  const FactorGraph graph = random_lattice({.grid = {300, 60}}, 1);
  const double minimum = solve_graph_cut(graph, {}, {}, {}).energy;
  const Solution found = solve_trws(graph, {}, {.iterations = 300}, {});
  CHECK(found.lower_bound <= minimum);
  CHECK(found.lower_bound == Approx(minimum).epsilon(1e-6));
  CHECK(found.energy == Approx(minimum).epsilon(1e-6));
}

TEST_CASE("moves agree on the grid and the list") {
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph =
        random_lattice({.grid = {14, 17, seed % 2 == 0 ? 4 : 8, seed % 3 == 0},
                        .labels = 5,
                        .form = Form::truncated_linear,
                        .weights = Weights::positive,
                        .forbidden = 0.2},
                       seed);
    CHECK(solve_expansion(graph, {}, {}, {}).states ==
          solve_expansion(as_list(graph), {}, {}, {}).states);
    CHECK(solve_swap(graph, {}, {}, {}).states == solve_swap(as_list(graph), {}, {}, {}).states);
  }
}

TEST_CASE("vectorized trws follows the general one, alike on every target and thread count") {
  for (std::uint64_t seed = 0; seed < 28; ++seed) {
    CAPTURE(seed);
    check_vectorized(random_lattice(kernel_recipe(seed, seed < 14 ? 4 : 8), seed));
  }
}

TEST_CASE("small whole numbers take half the memory, and give the same") {
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph = whole_numbers({20, 130, seed < 4 ? 4 : 8}, seed);
    check_vectorized(graph);
    // Three bytes for each number of the padded layout.
    const Context tight{.memory_bytes = std::size_t{3} * 36 * 160 * (seed < 4 ? 25 : 43)};
    CHECK_NOTHROW(solve_trws(graph, {}, {.iterations = 1}, tight));
    FactorGraph finer = graph;
    finer.add_factor(std::array<VarId, 1>{2000}, Tables::Scale::energy, {0.1, 0, 0.2, 0, 0, 0.3});
    CHECK_THROWS_AS(solve_trws(finer, {}, {.iterations = 1}, tight), NoAnswer);
  }
}

TEST_CASE("whole-number energies let the bound prove the optimum") {
  FactorGraph graph = random_lattice({.grid = {30, 40}, .labels = 4, .coupling = 0.25}, 3);
  for (FactorGroup& group : graph.groups) {
    Buffer<double> values = *group.tables.values;
    for (double& value : values) value = std::round(value * 20);
    group.tables.values = share(std::move(values));
  }
  REQUIRE(is_vectorized(graph));
  const Solution grid = minimize_energy(graph, 1, {});
  const Solution general = minimize_energy(as_list(graph), 1, {});
  CHECK(grid.summary.exact);
  CHECK(general.summary.exact);
  CHECK(grid.energy == general.energy);
}

TEST_CASE("a wide term that the optimum does not pay leaves a grid's answer as it was") {
  for (const State labels : {2, 5}) {
    FactorGraph graph = random_lattice({.grid = {40, 40}, .labels = labels}, 1);
    const Solution plain = minimize_energy(graph, 1, {});
    Buffer<double> table(labels * labels * labels, 0);
    table[plain.states[1] == 0 ? table.size() - 1 : 0] = 2;
    graph.add_factor(std::array<VarId, 3>{1, 2, 41}, Tables::Scale::energy, table);
    const Solution found = minimize_energy(graph, 1, {});
    CHECK(found.states == plain.states);
    CHECK(found.summary.exact == plain.summary.exact);
    CHECK(found.lower_bound.value_or(0) == Approx(*plain.lower_bound));
    CHECK(found.summary.engine.starts_with(choose_minimizer(graph, 1, {})));
  }
}

TEST_CASE("edges between observed sites do not count in the scale of a gap") {
  FactorGraph graph = random_lattice({.grid = {20, 20}, .labels = 3}, 1);
  std::vector<State> states(400);
  for (VarId v = 0; v < 400; ++v) states[v] = static_cast<State>(v % 3);
  const double whole =
      pairwise::estimate_scale(*pairwise::pairwise_model(graph, {}), states).excess;
  for (VarId v = 1; v < 400; ++v) graph.clamp(v, states[v]);
  const pairwise::Model model = *pairwise::pairwise_model(graph, {});
  REQUIRE(pairwise::lattice_of(model) != nullptr);
  CHECK(pairwise::estimate_scale(model, states).excess < whole / 50);
}

TEST_CASE("energies too far apart for fixed point take the general path") {
  CHECK_FALSE(is_vectorized(random_lattice({.grid = {20, 20}, .labels = 3, .coupling = 1e9}, 1)));
}

}  // namespace sepset::test
