#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/engines/bp/bp.hpp"
#include "runtime/engines/gibbs/gibbs.hpp"
#include "runtime/engines/mean_field/mean_field.hpp"
#include "runtime/support/no_answer.hpp"
#include "tests/support/brute_force.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_lattices.hpp"
#include "tests/support/simd_targets.hpp"

namespace sepset {
namespace {

using test::all_variables;
using test::largest_difference;
using test::LatticeRecipe;
using Form = LatticeRecipe::Form;
using Kind = Task::Kind;
using Weights = LatticeRecipe::Weights;

struct Problem {
  FactorGraph graph;
  Lattice lattice;

  explicit Problem(FactorGraph model)
      : graph(std::move(model)), lattice(recognize_lattice(graph, {}).value()) {}
  Problem(const LatticeRecipe& recipe, std::uint64_t seed)
      : Problem(test::random_lattice(recipe, seed)) {}

  [[nodiscard]] Task task(Kind kind) const { return {kind, all_variables(graph)}; }
};

// Some are wider than two vectors, and some as tall as two bands of rows.
LatticeRecipe loopy_recipe(std::uint64_t seed) {
  LatticeRecipe recipe = test::random_recipe(seed, 3, 3, seed % 2 == 0 ? 2 : 6);
  recipe.grid.rows += seed % 5 == 0 ? 31 : 3;
  recipe.grid.cols += seed % 5 == 1 ? 31 : 3;
  recipe.pinned /= 4;
  recipe.forbidden /= 2;
  recipe.coupling = 1.2 / recipe.grid.connect;
  return recipe;
}

// Every neighbourhood, wrapped and not. Some have two bands, of rows or of slices.
LatticeRecipe volume_recipe(std::uint64_t seed) {
  constexpr std::array<std::array<std::uint32_t, 3>, 7> kShapes{
      {{3, 4, 5}, {33, 3, 4}, {3, 32, 3}, {2, 3, 35}, {4, 2, 4}, {1, 5, 5}, {5, 1, 5}}};
  const auto [slices, height, cols] = kShapes[seed % 7];
  LatticeRecipe recipe = loopy_recipe(seed / 2 + 100 * (seed % 2));
  recipe.grid = {.rows = slices * height,
                 .cols = cols,
                 .connect = std::array{6, 18, 26}[seed % 3],
                 .wrap = seed % 2 == 1,
                 .slices = slices};
  recipe.labels = std::min(recipe.labels, 3);
  recipe.coupling = 1.2 / recipe.grid.connect;
  return recipe;
}

// Enough labels for the transforms of wide bands, which take no negative weight.
LatticeRecipe many_labels_recipe(std::uint64_t seed) {
  constexpr std::array kForms{Form::truncated_linear, Form::quadratic, Form::truncated_quadratic,
                              Form::linear};
  return {.grid = {.rows = 3, .cols = 3, .wrap = true},
          .labels = 81 + 6 * static_cast<State>(seed % 5),
          .form = kForms[seed % 4],
          .weights = seed % 8 < 4 ? Weights::equal : Weights::positive,
          .coupling = 0.7,
          .forbidden = seed % 7 == 2 ? 0.5 : 0};
}

// Whether the lattice has the graph's own messages, so that even the iterations must agree.
bool keeps_messages(const LatticeRecipe& recipe) {
  return recipe.pinned == 0 && recipe.forbidden == 0 && recipe.form != Form::general;
}

template <class Options>
Options options_of(Schedule schedule, double damping, double tolerance, std::size_t iterations) {
  return {{schedule, damping, tolerance, iterations}};
}

void require_same(const Solution& got, const Solution& wanted, double tolerance) {
  REQUIRE(largest_difference(got.probabilities, wanted.probabilities) <= tolerance);
  REQUIRE(got.log_z == Approx(wanted.log_z).epsilon(tolerance).margin(tolerance));
}

// Compares grid_bp or grid_mean_field with the general engine.
template <class Options>
void check_fixed_points(auto on_lattice, auto on_graph, auto make_recipe, std::uint64_t seeds) {
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    const LatticeRecipe recipe = make_recipe(seed);
    const Problem problem(recipe, seed);
    const Task task = problem.task(seed % 5 % 3 == 0 ? Kind::log_z : Kind::marginals);
    const auto precise = options_of<Options>(Schedule::parallel, 0.1, 1e-11, 500);
    const auto brief = options_of<Options>(Schedule::parallel, seed % 4 < 2 ? 0 : 0.3, 0, 3);
    Solution settled = on_graph(problem.graph, task, precise, Context{});
    Solution early = on_graph(problem.graph, task, brief, Context{});
    REQUIRE(*settled.summary.converged);
    if (task.kind == Kind::marginals) settled.log_z = early.log_z = 0;
    if (task.kind == Kind::log_z) settled.probabilities = {};

    test::for_each_simd_target([&](const char* target) {
      CAPTURE(seed, target);
      require_same(on_lattice(problem.lattice, task, precise, Context{}).value(), settled, 1e-9);
      const Solution usual = on_lattice(problem.lattice, task, Options{}, Context{}).value();
      REQUIRE(*usual.summary.converged);
      require_same(usual, settled, 1e-5);
      if (!keeps_messages(recipe) || task.kind == Kind::log_z) return;
      const Solution got = on_lattice(problem.lattice, task, brief, Context{}).value();
      REQUIRE(got.summary.iterations == 3);
      require_same(got, early, 2e-6);
    });
  }
}

TEST_CASE("sum-product on a grid agrees with the general path") {
  const auto check = [](auto make_recipe, std::uint64_t seeds) {
    check_fixed_points<BpOptions>(grid_bp, general_bp, make_recipe, seeds);
  };
  SECTION("flat") { check(loopy_recipe, 70); }
  SECTION("volumes") { check(volume_recipe, 42); }
  SECTION("many labels") { check(many_labels_recipe, 12); }
}

TEST_CASE("mean field on a grid agrees with the general path") {
  const auto check = [](auto make_recipe, std::uint64_t seeds) {
    check_fixed_points<MeanFieldOptions>(grid_mean_field, general_mean_field, make_recipe, seeds);
  };
  SECTION("flat") { check(loopy_recipe, 70); }
  SECTION("volumes") { check(volume_recipe, 42); }
  SECTION("many labels") { check(many_labels_recipe, 12); }
}

void check_max_product(auto make_recipe, std::uint64_t seeds) {
  std::uint64_t compared = 0;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    const Problem problem(make_recipe(seed), seed);
    const Task task = problem.task(Kind::map);
    const auto options = options_of<BpOptions>(Schedule::parallel, 0.5, 1e-7, 150);
    const Solution wanted = general_bp(problem.graph, task, options, {});
    if (!*wanted.summary.converged) continue;
    ++compared;
    const auto single = options_of<BpOptions>(Schedule::parallel, 0.5, 0, 80);
    test::for_each_simd_target([&](const char* target) {
      CAPTURE(seed, target);
      const Solution got =
          grid_bp(problem.lattice, task, seed % 3 == 0 ? single : options, {}).value();
      REQUIRE(got.energy == Approx(energy_of(problem.graph, got.states)).epsilon(1e-11));
      REQUIRE(got.energy == Approx(wanted.energy).epsilon(1e-9));
    });
  }
  CHECK(compared > seeds * 3 / 7);
}

TEST_CASE("max-product on a grid agrees with the general path") {
  SECTION("flat") { check_max_product(loopy_recipe, 70); }
  SECTION("volumes") {
    // A lattice moves part of a general binary table to the sites, so its messages start elsewhere,
    // and max-product has several fixed points.
    const auto same_start = [](std::uint64_t seed) {
      LatticeRecipe recipe = volume_recipe(seed);
      if (recipe.labels == 2) recipe.form = Form::potts;
      return recipe;
    };
    check_max_product(same_start, 42);
  }
  SECTION("many labels") { check_max_product(many_labels_recipe, 12); }
}

TEST_CASE("max-product breaks ties consistently") {
  const Problem problem({.grid = {.rows = 6, .cols = 6}, .coupling = -1, .field = 0}, 1);
  const Solution got = grid_bp(problem.lattice, problem.task(Kind::map), {}, {}).value();
  CHECK(got.energy == Approx(problem.graph.constant_energy - 60));
}

TEST_CASE("large energies take a wider type, or the general path") {
  for (const State labels : {2, 3}) {
    for (const double coupling : {5.0, 9.0, 60.0, 100.0}) {
      CAPTURE(labels, coupling);
      const Problem problem({.grid = {.rows = 5, .cols = 5},
                             .labels = labels,
                             .coupling = coupling,
                             .field = 8 * coupling},
                            2);
      const Task task = problem.task(Kind::marginals);
      const auto options = options_of<BpOptions>(Schedule::parallel, 0, 0, 6);
      require_same(grid_bp(problem.lattice, task, options, {}).value(),
                   general_bp(problem.graph, task, options, {}), 1e-5);
    }
  }
  const Problem stiff({.coupling = 1e12}, 1);
  CHECK(!grid_bp(stiff.lattice, stiff.task(Kind::marginals), {}, {}));
  CHECK(!grid_bp(stiff.lattice, stiff.task(Kind::map), {}, {}));
  CHECK(!grid_mean_field(stiff.lattice, stiff.task(Kind::marginals), {}, {}));
  CHECK(!grid_gibbs(stiff.lattice, stiff.task(Kind::marginals), {}, {}));
}

TEST_CASE("unaries of any size are fine") {
  for (const State labels : {2, 3}) {
    const Problem problem({.labels = labels, .field = 1e200}, 4);
    const Task task = problem.task(Kind::marginals);
    const std::vector<double> wanted = test::BruteForce(problem.graph).marginals(task.targets);
    for (const auto& got :
         {grid_bp(problem.lattice, task, {}, {}), grid_mean_field(problem.lattice, task, {}, {}),
          grid_gibbs(problem.lattice, task, {.sweeps = 20}, {})}) {
      CHECK(largest_difference(got.value().probabilities, wanted) < 1e-12);
    }
  }
}

TEST_CASE("bp leaves a forest to the general path, which is exact there") {
  FactorGraph graph = test::random_lattice({}, 1);
  graph.clamp(4, 1);
  CHECK(grid_bp(Problem(graph).lattice, {Kind::log_z}, {}, {}));
  graph.clamp(1, 1);
  CHECK(!grid_bp(Problem(graph).lattice, {Kind::log_z}, {}, {}));
}

TEST_CASE("a site with no state is impossible") {
  FactorGraph graph = test::random_lattice({}, 1);
  graph.add_factor(std::array<VarId, 1>{2}, Tables::Scale::weight, {1, 0});
  graph.clamp(2, 1);
  const Problem problem(graph);
  CHECK_THROWS_AS(grid_gibbs(problem.lattice, problem.task(Kind::marginals), {}, {}), NoAnswer);
}

TEST_CASE("gibbs agrees with enumeration") {
  for (std::uint64_t seed = 0; seed < 36; ++seed) {
    LatticeRecipe recipe = test::random_recipe(seed, 3, 3, 3);
    if (seed < 4) recipe.grid = {3, 3, seed < 2 ? 4 : 8, true};
    if (seed >= 24) {
      const std::uint32_t slices = 2 + seed / 2 % 2;
      recipe.grid = {.rows = 2 * slices,
                     .cols = 5 - slices,
                     .connect = std::array{6, 18, 26}[seed % 3],
                     .wrap = seed >= 30,
                     .slices = slices};
      recipe.labels = seed % 4 == 1 ? 3 : 2;
    }
    recipe.coupling = 3.0 / recipe.grid.connect;
    const Problem problem(recipe, seed);
    const test::BruteForce truth(problem.graph);
    // The two ends of a row are neighbours if it wraps.
    const Task task = seed % 2 == 0 ? Task{Kind::joint, {{recipe.grid.cols - 1, 1}, {0, 1}}}
                                    : problem.task(Kind::marginals);
    const auto wanted = seed % 2 == 0 ? truth.joint(task.targets) : truth.marginals(task.targets);
    test::for_each_simd_target([&](const char* target) {
      CAPTURE(seed, target);
      const Solution got = grid_gibbs(problem.lattice, task, {.sweeps = 3003}, {}).value();
      REQUIRE(largest_difference(got.probabilities, wanted) < 0.03);
      for (std::size_t i = 0; i < wanted.size(); ++i) {
        if (wanted[i] == 0) REQUIRE(got.probabilities[i] == 0);
      }
      REQUIRE(*got.summary.converged);
      REQUIRE(got.summary.iterations == 3003);
    });
  }
}

TEST_CASE("gibbs on a wide grid agrees with bp where the coupling is weak") {
  const Grid grid = GENERATE(Grid{33, 35, 4, true}, Grid{2, 531}, Grid{96, 5, 26, true, false, 3},
                             Grid{64, 9, 6, false, false, 32});
  for (const State labels : {2, 4}) {
    const Problem problem({.grid = grid,
                           .labels = labels,
                           .form = Form::truncated_quadratic,
                           .weights = grid.wrap ? Weights::mixed : Weights::equal,
                           .coupling = 1.6 / grid.connect},
                          7);
    const Task task = problem.task(Kind::marginals);
    const Solution wanted = grid_bp(problem.lattice, task, {}, {}).value();
    test::for_each_simd_target([&](const char* target) {
      CAPTURE(labels, target);
      const Solution got = grid_gibbs(problem.lattice, task, {1000, 20, 2}, {}).value();
      REQUIRE(largest_difference(got.probabilities, wanted.probabilities) < 0.06);
    });
  }
}

TEST_CASE("samples of the Ising model have Onsager's correlation") {
  constexpr std::size_t kSide = 64;
  const Problem problem({.grid = {kSide, kSide, 4, true}, .coupling = 0.6, .field = 0}, 1);
  const Task task{Kind::sample, all_variables(problem.graph), 50};
  const std::vector<State> states = grid_gibbs(problem.lattice, task, {300, 50, 4}, {})->states;
  REQUIRE(states.size() == task.count * kSide * kSide);
  double sum = 0;
  for (std::size_t draw = 0; draw < task.count; ++draw) {
    const auto image = std::span(states).subspan(draw * kSide * kSide, kSide * kSide);
    sum += energy_of(problem.lattice, image) - problem.lattice.constant;
  }
  const double differing = sum / 0.6 / static_cast<double>(2 * states.size());
  CHECK(1 - 2 * differing == Approx(0.35225).margin(0.007));
}

TEST_CASE("gibbs does not call chains converged that stay in one of two modes") {
  const Problem problem({.grid = {.rows = 6, .cols = 6}, .coupling = 1.9, .field = 0}, 1);
  for (std::uint64_t seed = 0; seed < 16; ++seed) {
    const auto got =
        grid_gibbs(problem.lattice, problem.task(Kind::marginals), {.chains = 2}, {.seed = seed});
    CHECK(!*got->summary.converged);
  }
}

TEST_CASE("gibbs does not vouch for tightly tied sites") {
  const auto with_tie = [](std::uint32_t side) {
    FactorGraph graph = test::random_lattice({.grid = {side, side}, .coupling = 0.1}, 1);
    graph.add_factor(std::array<VarId, 2>{0, 1}, Tables::Scale::energy, {0, 30, 30, 0});
    const Problem problem(graph);
    return grid_gibbs(problem.lattice, problem.task(Kind::marginals), {.chains = 1}, {});
  };
  CHECK(!with_tie(8));
  CHECK(!*with_tie(40).value().summary.converged);
}

TEST_CASE("targets come out in their own order") {
  const Problem problem({.grid = {.rows = 4, .cols = 5}, .labels = 3}, 1);
  const auto whole = grid_bp(problem.lattice, problem.task(Kind::marginals), {}, {});
  const auto part = grid_bp(problem.lattice, {Kind::marginals, {{13, 4}, {2, 1}}}, {}, {});
  std::vector<double> wanted(&whole->probabilities[39], &whole->probabilities[51]);
  wanted.insert(wanted.end(), &whole->probabilities[6], &whole->probabilities[9]);
  CHECK(largest_difference(part->probabilities, wanted) == 0);
}

TEST_CASE("two threads give the very same answers as one") {
  for (const Grid& grid :
       {Grid{131, 701, 4, true}, Grid{131, 701, 8, true}, Grid{5 * 50, 301, 6, true, false, 5},
        Grid{50 * 5, 301, 26, true, false, 50}}) {
    const Problem problem({.grid = grid, .labels = grid.connect < 8 ? 2 : 3}, 3);
    const auto answers = [&](int threads) {
      const Context context{.threads = threads};
      const Task task = problem.task(Kind::marginals);
      const auto parallel = options_of<BpOptions>(Schedule::parallel, 0.5, 0, 3);
      const auto sequential = options_of<MeanFieldOptions>(Schedule::sequential, 0, 0, 3);
      return std::array{*grid_bp(problem.lattice, task, parallel, context),
                        *grid_bp(problem.lattice, problem.task(Kind::log_z), {sequential}, context),
                        *grid_mean_field(problem.lattice, task, sequential, context),
                        *grid_gibbs(problem.lattice, task, {5, 1, 2}, context)};
    };
    const auto one = answers(1);
    const auto two = answers(2);
    for (std::size_t i = 0; i < one.size(); ++i) {
      CHECK(largest_difference(one[i].probabilities, two[i].probabilities) == 0);
      CHECK(one[i].log_z == two[i].log_z);
      CHECK(one[i].summary.r_hat == two[i].summary.r_hat);
    }
  }
}

TEST_CASE("an interrupt leaves the best answer so far, marked") {
  const Problem problem({.labels = 3}, 1);
  const Task task = problem.task(Kind::marginals);
  for (const int steps : {0, 2, 230, 1700}) {
    std::atomic<bool> interrupted = false;
    int done = 0;
    const Context context{.interrupted = &interrupted,
                          .progress = [&](auto, double) { interrupted = ++done >= steps; }};
    const auto check = [&](auto engine, const auto& options) {
      done = 0;
      interrupted = steps == 0;
      const Solution got = engine(problem.lattice, task, options, context).value();
      CHECK(got.summary.stopped);
      CHECK(!*got.summary.converged);
      CHECK(std::accumulate(got.probabilities.begin(), got.probabilities.end(), 0.0) == Approx(9));
    };
    check(grid_bp, options_of<BpOptions>(Schedule::parallel, 0, 0, 5000));
    check(grid_mean_field, options_of<MeanFieldOptions>(Schedule::parallel, 0, 0, 5000));
    check(grid_gibbs, GibbsOptions{});

    done = 0;
    interrupted = steps == 0;
    const auto draws = grid_gibbs(problem.lattice, {Kind::sample, task.targets, 8}, {}, context);
    CHECK(draws->summary.stopped);
    CHECK(draws->states.size() == (steps < 1200 ? 9 : 18));
  }
}

TEST_CASE("the field is priced before it is allocated") {
  const Problem problem({.grid = {.rows = 64, .cols = 64}}, 1);
  CHECK_THROWS_AS(
      grid_bp(problem.lattice, problem.task(Kind::marginals), {}, {.memory_bytes = 100000}),
      NoAnswer);
}

}  // namespace
}  // namespace sepset
