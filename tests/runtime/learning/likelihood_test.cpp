#include "runtime/learning/likelihood/likelihood.hpp"

#include <cmath>

#include "runtime/learning/methods/ascent.hpp"
#include "runtime/learning/methods/coordinates.hpp"
#include "runtime/learning/methods/maximization.hpp"
#include "runtime/learning/methods/starts.hpp"
#include "tests/runtime/learning/random_problem.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/simd_targets.hpp"

using namespace sepset;
using namespace sepset::learning;
using sepset::test::GraphRecipe, sepset::test::RandomProblem;

namespace {

GraphRecipe recipe_for(std::uint64_t seed) {
  const bool forest = seed % 4 == 1;
  return {.kind = static_cast<GraphRecipe::Kind>(seed / 4 % 3),
          .variables = forest ? 3U : 5U,
          .most_states = forest ? 11 : 3,
          .most_arity = forest ? 2U : 3U,
          .forest = forest,
          .zeros = seed % 5 == 0 ? 0.02 : 0};
}

// Along a few random directions, in the coordinates that the methods move in.
void check_gradient(const Likelihood& likelihood, const std::vector<double>& values, double step) {
  const Coordinates coordinates(likelihood.blocks(), std::vector(likelihood.blocks().size(), true));
  const std::vector<double> x = coordinates.of(values);
  const std::vector<double> gradient =
      coordinates.pull_back(x, likelihood.evaluate(values, Want::gradient, {}).sums);
  for (std::uint64_t direction = 0; direction < 2; ++direction) {
    double slope = 0;
    for (std::size_t k = 0; k < x.size(); ++k)
      slope -= gradient[k] * Random(direction).uniform_at(k);
    const auto objective = [&](double length) {
      std::vector<double> moved = x;
      for (std::size_t k = 0; k < x.size(); ++k)
        moved[k] += length * Random(direction).uniform_at(k);
      std::vector<double> point = values;
      coordinates.set(moved, point);
      return likelihood.evaluate(point, Want::gradient, {}).score.objective();
    };
    CHECK((objective(step) - objective(-step)) / (2 * step) ==
          Approx(slope).epsilon(1e-5).margin(1e-5));
  }
}

}  // namespace

TEST_CASE("the likelihood is that of enumeration, and its gradient that of differences") {
  test::for_each_simd_target([](const char* target) {
    std::size_t possible = 0;
    for (std::uint64_t seed = 0; seed < 72; ++seed) {
      INFO(target << ", seed " << seed);
      const RandomProblem made(seed, recipe_for(seed));
      const std::vector<double> values = scattered_start(made.problem, 0.8, Random(seed));
      const Likelihood likelihood(made.problem, made.sample.cases(), {}, values, {});
      const Pass pass = likelihood.evaluate(values, Want::gradient, {});
      const double wanted = made.log_likelihood(values);
      if (wanted == -kInfinity) continue;
      ++possible;
      REQUIRE(pass.score.log_likelihood == Approx(wanted).epsilon(1e-11).margin(1e-10));
      check_gradient(likelihood, values, 1e-6);
    }
    CHECK(possible > 55);
  });
}

TEST_CASE("energies far beyond the range of exp are summed exactly") {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    INFO("seed " << seed);
    GraphRecipe recipe = recipe_for(seed);
    recipe.kind = GraphRecipe::Kind::undirected;
    recipe.zeros = 0;
    const RandomProblem made(seed, recipe, true);
    const std::vector<double> values =
        scattered_start(made.problem, seed % 2 == 0 ? 60 : 900, Random(seed));
    const Likelihood likelihood(made.problem, made.sample.cases(), {}, values, {});
    CHECK(likelihood.evaluate(values, Want::gradient, {}).score.log_likelihood ==
          Approx(made.log_likelihood(values)).epsilon(1e-11).margin(1e-8));
    check_gradient(likelihood, values, 1e-4);
  }
}

TEST_CASE("cliques of many tiles give the same likelihood") {
  const RandomProblem made(
      2, {.variables = 5, .least_states = 7, .most_states = 7, .most_arity = 5}, true);
  const std::vector<double> values = scattered_start(made.problem, 1, Random(1));
  const Likelihood likelihood(made.problem, made.sample.cases(), {}, values, {});
  CHECK(likelihood.plan().work > 20000);
  CHECK(likelihood.evaluate(values, Want::gradient, {}).score.log_likelihood ==
        Approx(made.log_likelihood(values)).epsilon(1e-11));
  check_gradient(likelihood, values, 1e-6);
}

TEST_CASE("the pseudolikelihood is the product of each variable's conditional") {
  std::size_t compared = 0;
  for (std::uint64_t seed = 0; seed < 90; seed += 3) {
    INFO("seed " << seed);
    const RandomProblem made(seed, {.variables = 4});
    if (made.sample.columns.size() < 4) continue;
    ++compared;
    const std::vector<double> values = scattered_start(made.problem, 1, Random(seed));
    const Likelihood likelihood(made.problem, made.sample.cases(),
                                {PlanSettings::Normalizer::pseudo}, values, {});
    CHECK(likelihood.evaluate(values, Want::gradient, {}).score.log_likelihood ==
          Approx(made.log_pseudolikelihood(values)).epsilon(1e-11).margin(1e-10));
    check_gradient(likelihood, values, 1e-6);
  }
  CHECK(compared > 5);
}

TEST_CASE("no step of EM lowers the likelihood, and it ends where the gradient vanishes") {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    INFO("seed " << seed);
    const RandomProblem made(seed, {.kind = GraphRecipe::Kind::directed, .variables = 5}, true);
    const std::vector<double> start = scattered_start(made.problem, 1, Random(seed));
    const Likelihood likelihood(made.problem, made.sample.cases(), {}, start, {});
    REQUIRE(std::ranges::count(likelihood.closed(), false) == 0);
    std::vector<double> values = start;
    double last = -kInfinity;
    for (int step = 0; step < 5; ++step) {
      const double now = made.log_likelihood(values);
      CHECK(now >= last - 1e-12);
      last = now;
      values = maximize(likelihood, values, likelihood.evaluate(values, Want::statistics, {}).sums);
    }

    Ascent ascent{start};
    for (std::size_t passes = 1; passes < 8; ++passes) {
      const double before = made.log_likelihood(ascent.values);
      CHECK(ascend_by_em(likelihood, ascent, {ascent.passes + passes, 0}, {}));
      CHECK(made.log_likelihood(ascent.values) >= before - 1e-10);
    }
    ascend_by_em(likelihood, ascent, {5000, 1e-13}, {});
    CHECK(ascent.converged);
    const Coordinates coordinates(likelihood.blocks(), likelihood.closed());
    const Pass top = likelihood.evaluate(ascent.values, Want::gradient, {});
    for (const double slope : coordinates.pull_back(coordinates.of(ascent.values), top.sums)) {
      CHECK(std::abs(slope) < 1e-3);
    }
  }
}

TEST_CASE("threads, and pieces that wait in a file, change no digit") {
  RandomProblem made(7, {.kind = GraphRecipe::Kind::mixed, .variables = 16, .least_states = 2});
  Random random(1);
  std::vector<double> row(made.sample.columns.size());
  for (int i = 0; i < 8000; ++i) {
    for (double& cell : row) cell = random.uniform() < 0.5 ? formula::kNaN : random.below(2);
    made.sample.add(row, 1);
  }
  const std::vector<double> values = scattered_start(made.problem, 1, Random(1));
  const Likelihood held(made.problem, made.sample.cases(), {}, values, {});
  const Likelihood spooled(made.problem, made.sample.cases(), {}, values, {.memory_bytes = 400000});
  REQUIRE(held.plan().pieces.size() >= 4);
  REQUIRE(!held.plan().pieces.back().spooled);
  REQUIRE(spooled.plan().pieces.back().spooled);
  const Pass alone = held.evaluate(values, Want::gradient, {.threads = 1});
  for (const Likelihood* likelihood : {&held, &spooled}) {
    const Pass together = likelihood->evaluate(values, Want::gradient, {.threads = 2});
    CHECK(together.score.log_likelihood == alone.score.log_likelihood);
    CHECK(std::ranges::equal(together.sums, alone.sums));
  }
}
