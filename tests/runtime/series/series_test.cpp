// Filtering and ranking against brute force, on small random graphs.
#include <algorithm>
#include <cmath>
#include <set>

#include "runtime/dispatch/solve.hpp"
#include "runtime/engines/exact/forward.hpp"
#include "runtime/graph/timeline.hpp"
#include "runtime/support/no_answer.hpp"
#include "tests/support/brute_force.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_graphs.hpp"
#include "tests/support/simd_targets.hpp"

namespace sepset::test {
namespace {

Solution solve_one(const FactorGraph& graph, const Task& task, const Engine& engine,
                   const Context& context = {}) {
  return solve(graph, {&task, 1}, engine, context).front();
}

VarRanges most_variables(const FactorGraph& graph, Random& random) {
  VarRanges targets;
  const bool all = random.below(2) == 0;
  for (VarId v = 0; v < graph.variable_count(); ++v) {
    if (all || random.below(3) > 0) append_variable(targets, v);
  }
  return targets;
}

Task random_filtering(const FactorGraph& graph, Index steps, Random& random) {
  Timeline timeline{steps};
  for (std::size_t f = 0; f < graph.factor_count(); ++f)
    timeline.arrivals.push_back(random.below(steps));
  for (VarId v = 0; v < graph.variable_count(); ++v)
    timeline.asked_at.push_back(random.below(steps));
  return {.targets = most_variables(graph, random),
          .timeline = std::make_shared<const Timeline>(std::move(timeline))};
}

TEST_CASE("each filtered marginal is that of the factors so far") {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    GraphRecipe recipe = varied_recipe(seed);
    if (seed % 5 == 0 && recipe.kind == GraphRecipe::Kind::undirected) recipe.strength = 600;
    const FactorGraph graph = random_graph(seed, recipe);
    Random random(seed);
    const Task task = random_filtering(graph, 4, random);
    if (!BruteForce(graph).possible()) {
      REQUIRE_THROWS_AS(solve_one(graph, task, JtOptions{}), NoAnswer);
      continue;
    }
    std::vector<double> wanted;
    for_each_variable(task.targets, [&](VarId v) {
      const VarRanges one{{v, 1}};
      const FactorGraph so_far = graph_at(graph, *task.timeline, task.timeline->asked_at[v], one);
      for (const double p : BruteForce(so_far).marginals(one)) wanted.push_back(p);
    });
    for (const Engine& engine :
         std::vector<Engine>{AutoOptions{}, JtOptions{}, VeOptions{}, EnumerateOptions{}}) {
      const Solution got = solve_one(graph, task, engine);
      REQUIRE(got.summary.exact);
      REQUIRE(largest_difference(got.probabilities, wanted) < 1e-10);
    }
  }
}

TEST_CASE("filtering through large cliques agrees with a run for each step, on any threads") {
  const FactorGraph graph =
      random_graph(1, {.variables = 14, .least_states = 3, .most_states = 3, .most_arity = 2});
  FactorGraph dense = graph;
  Random random(2);
  for (VarId a = 0; a < 11; ++a) {
    for (VarId b = 0; b < a; ++b) {
      Buffer<double> energies(9);
      for (double& energy : energies) energy = random.below(100) / 50.0;
      dense.add_factor(std::array{a, b}, Tables::Scale::energy, std::move(energies));
    }
  }
  const Task task = random_filtering(dense, 3, random);
  const Solution got = solve_one(dense, task, JtOptions{}, {.threads = 1});
  const Solution stepwise = solve_one(dense, task, ConditioningOptions{});
  CHECK(largest_difference(got.probabilities, stepwise.probabilities) < 1e-10);
  CHECK(got.probabilities == solve_one(dense, task, JtOptions{}, {.threads = 2}).probabilities);
}

TEST_CASE("the forward algorithm agrees with the tree") {
  constexpr VarId kSteps = 6;
  for (const State states : {1, 2, 3, 4, 7, 8, 21}) {
    CAPTURE(states);
    Random random(states);
    const auto table = [&](std::size_t size, double most) {
      Buffer<double> values(size);
      for (double& value : values) value = most * random.uniform();
      return values;
    };
    FactorGraph graph;
    graph.add_block(kSteps, states);
    Timeline timeline{kSteps};
    for (VarId t = 0; t < kSteps; ++t) {
      const auto scale = states % 2 == 0 && t != 3 ? Tables::Scale::energy : Tables::Scale::weight;
      graph.add_factor(std::array{t}, scale, table(states, 5));
      if (t > 0) {
        graph.add_factor(std::array{t - 1, t}, Tables::Scale::weight,
                         table(std::size_t{1} * states * states, t == 2 ? 1e-12 : 1));
      }
      timeline.arrivals.resize(graph.factor_count(), t);
      timeline.asked_at.push_back(t);
    }
    const Task task{.targets = {{0, kSteps}}, .timeline = std::make_shared<Timeline>(timeline)};
    const Solution wanted = solve_one(graph, task, VeOptions{});
    for_each_simd_target([&](const char* name) {
      CAPTURE(name);
      const std::optional<Solution> got = filter_chain(graph, task, {});
      REQUIRE(got);
      CHECK(largest_difference(got->probabilities, wanted.probabilities) < 1e-12);
    });
  }
}

std::vector<double> sorted_energies(const BruteForce& truth, const VarRanges& targets) {
  std::vector<double> energies;
  for (const double p : truth.joint(targets)) {
    if (p > 0) energies.push_back(-std::log(p) - truth.log_z());
  }
  std::ranges::sort(energies);
  return energies;
}

// Whatever an engine lists is distinct, in order and rightly weighed; if exact, it is the best.
void check_ranking(const BruteForce& truth, const Task& task, const Solution& got) {
  const std::size_t width = count_variables(task.targets);
  const std::vector<double> best = sorted_energies(truth, task.targets);
  REQUIRE(got.states.size() == width * got.energies.size());
  REQUIRE(got.energy == got.energies.front());
  REQUIRE(std::ranges::is_sorted(got.energies));
  if (got.summary.exact) REQUIRE(got.energies.size() == std::min(task.count, best.size()));
  std::set<std::vector<State>> seen;
  for (std::size_t rank = 0; rank < got.energies.size(); ++rank) {
    const std::span<const State> row = std::span(got.states).subspan(rank * width, width);
    REQUIRE(seen.emplace(row.begin(), row.end()).second);
    REQUIRE(got.energies[rank] == Approx(truth.energy(task.targets, row)).margin(1e-9));
    if (got.summary.exact) REQUIRE(got.energies[rank] == Approx(best[rank]).margin(1e-9));
  }
}

TEST_CASE("the ranked states of a map are the best ones") {
  std::size_t proven = 0;
  std::size_t searched = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph = random_graph(seed, varied_recipe(seed));
    const BruteForce truth(graph);
    if (!truth.possible()) continue;
    Random random(seed);
    Task task{Task::Kind::map, most_variables(graph, random), seed % 3 == 0 ? 3000U : 12U};
    for (const Engine& engine :
         std::vector<Engine>{AutoOptions{}, JtOptions{}, VeOptions{}, EnumerateOptions{}}) {
      const Solution got = solve_one(graph, task, engine);
      REQUIRE(got.summary.exact);
      check_ranking(truth, task, got);
    }
    task.count = 5;
    const Solution found = solve_one(graph, task, SearchOptions{});
    check_ranking(truth, task, found);
    ++searched;
    proven += found.summary.exact ? 1 : 0;
    task.targets = all_variables(graph);
    check_ranking(truth, task, solve_one(graph, task, IcmOptions{}));
  }
  CHECK(proven > searched * 9 / 10);
}

TEST_CASE("states whose weights are past the range of a double are ranked too") {
  FactorGraph graph;
  graph.add_block(2, 2);
  graph.add_factor(std::array<VarId, 2>{0, 1}, Tables::Scale::energy, {2000, 0, kInfinity, 900});
  for (const Engine& engine : std::vector<Engine>{JtOptions{}, EnumerateOptions{}}) {
    const Solution got = solve_one(graph, {Task::Kind::map, {{0, 2}}, 9}, engine);
    CHECK(got.energies == std::vector<double>{0, 900, 2000});
    CHECK(got.states == std::vector<State>{0, 1, 1, 1, 0, 0});
  }
}

}  // namespace
}  // namespace sepset::test
