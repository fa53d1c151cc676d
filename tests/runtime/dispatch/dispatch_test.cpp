#include <atomic>
#include <cmath>

#include "runtime/dispatch/engines.hpp"
#include "runtime/dispatch/optimizers.hpp"
#include "runtime/dispatch/solve.hpp"
#include "runtime/engines/exact/exact.hpp"
#include "runtime/graph/prune.hpp"
#include "runtime/support/no_answer.hpp"
#include "tests/support/brute_force.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_graphs.hpp"

namespace sepset::test {
namespace {

Solution solve_one(const FactorGraph& graph, const Task& task, const Engine& engine) {
  return solve(graph, {&task, 1}, engine, {}).front();
}

TEST_CASE("an answer is not exact where every state pays a huge term") {
  const std::array<VarId, 2> both{0, 1};
  const Task marginals{.kind = Task::Kind::marginals, .targets = {{0, 1}}};
  const Task map{.kind = Task::Kind::map, .targets = {{0, 2}}};
  const auto with = [&](Buffer<double> unary, Buffer<double> other) {
    FactorGraph graph;
    graph.add_block(2, 2);
    graph.add_factor(both, Tables::Scale::energy, {0, 1e17, 1e17, 0});
    graph.add_factor(both, Tables::Scale::energy, std::move(other));
    graph.add_factor(std::array<VarId, 1>{0}, Tables::Scale::energy, std::move(unary));
    return graph;
  };
  for (const Engine& engine :
       {Engine(AutoOptions{}), Engine(VeOptions{}), Engine(EnumerateOptions{})}) {
    const Solution avoided = solve_one(with({0, -1}, {0, 0, 0, 0}), marginals, engine);
    CHECK(avoided.summary.exact);
    CHECK(std::abs(avoided.probabilities[1] - 1 / (1 + std::exp(-1.0))) < 1e-12);
    const FactorGraph paid = with({0, -1}, {kInfinity, 0, 0, kInfinity});
    CHECK_FALSE(solve_one(paid, marginals, engine).summary.exact);
    CHECK_FALSE(solve_one(paid, map, engine).summary.exact);
    CHECK(solve_one(with({0, -1e16}, {kInfinity, 0, 0, kInfinity}), map, engine).summary.exact);
  }
}

TEST_CASE("pruning keeps Z and the kept variables' posterior") {
  std::size_t removed = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    const FactorGraph graph = random_graph(seed, varied_recipe(seed));
    const VarRanges keep{{static_cast<VarId>(seed % graph.variable_count()), 1}};
    const FactorGraph pruned = prune_barren(graph, keep);
    const BruteForce before(graph);
    const BruteForce after(pruned);
    removed += graph.factor_count() - pruned.factor_count();
    REQUIRE(before.possible() == after.possible());
    if (!before.possible()) continue;
    REQUIRE(after.log_z() == Approx(before.log_z()).margin(1e-12));
    REQUIRE(largest_difference(after.joint(keep), before.joint(keep)) < 1e-12);
  }
  REQUIRE(removed > 100);
}

TEST_CASE("pruning takes the tail off a chain that is one group") {
  FactorGraph graph;
  graph.add_block(4, 2);
  graph.groups.push_back(
      {3,
       {IndexColumn::affine(0, 1), IndexColumn::affine(1, 1)},
       {2, 2},
       Tables::packed(Tables::Scale::weight, 4, {.1, .9, .2, .8, .3, .7, .4, .6, .5, .5, .6, .4}),
       true});
  const FactorGraph pruned = prune_barren(graph, {{1, 1}});
  REQUIRE(pruned.factor_count() == 1);
  REQUIRE(BruteForce(pruned).marginals({{1, 1}})[0] == Approx(0.15));
}

TEST_CASE("a maximizer gives the true energy of a partial map, or refuses it") {
  std::size_t answered = 0;
  std::size_t refused = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    const FactorGraph graph = random_graph(seed, varied_recipe(seed));
    const BruteForce truth(graph);
    const Task task{Task::Kind::map, {{0, graph.variable_count() - 1}}};
    if (!truth.possible()) continue;
    try {
      const Solution got = solve_one(graph, task, BpOptions{});
      REQUIRE(got.energy == Approx(truth.energy(task.targets, got.states)).margin(1e-9));
      if (got.summary.exact) REQUIRE(got.energy <= truth.least_energy(task.targets) + 1e-9);
      ++answered;
    } catch (const NoAnswer& error) {
      REQUIRE(contains(error.what(), "map()"));
      ++refused;
    }
  }
  REQUIRE((answered > 50 && refused > 50));
}

TEST_CASE("a hub's exact answers do not drift with the number of its leaves") {
  // The two halves cancel, so the hub keeps its prior.
  constexpr VarId kHalf = 50'000;
  for (const bool observed : {false, true}) {
    FactorGraph graph;
    graph.add_block(1 + 2 * kHalf, 2);
    graph.add_factor(std::array<VarId, 1>{0}, Tables::Scale::weight, {0.2, 0.8});
    for (const VarId half : {0, 1}) {
      const Buffer<double> table =
          half == 0 ? Buffer<double>{0.1, 0.3, 0.7, 0.2} : Buffer<double>{0.7, 0.2, 0.1, 0.3};
      graph.groups.push_back({kHalf,
                              {IndexColumn::single(0), IndexColumn::affine(1 + half * kHalf, 1)},
                              {2, 2},
                              Tables::shared(Tables::Scale::weight, table)});
    }
    for (VarId v = 1; observed && v <= 2 * kHalf; ++v) graph.clamp(v, 0);
    const double log_z = kHalf * std::log(observed ? 0.1 * 0.7 : 0.4 * 0.9);
    const double leaf = observed ? 1 : 0.2 * 0.1 / 0.4 + 0.8 * 0.7 / 0.9;
    for (const Engine& engine : {Engine{BpOptions{}}, Engine{JtOptions{}}}) {
      CAPTURE(observed, about(engine).name);
      const Solution got = solve_one(graph, {.targets = {{0, 2}}}, engine);
      CHECK(got.summary.exact);
      CHECK(std::abs(got.probabilities[0] - 0.2) < 1e-10);
      CHECK(std::abs(got.probabilities[2] - leaf) < 1e-10);
      CHECK(std::abs(solve_one(graph, {Task::Kind::log_z}, engine).log_z - log_z) < 1e-9);
    }
  }
}

TEST_CASE("a huge reward does not round the other terms of an exact marginal") {
  FactorGraph graph;
  graph.add_block(1, 3);
  graph.add_factor(std::array<VarId, 1>{0}, Tables::Scale::weight, {0.5, 0.1, 0.4});
  graph.add_factor(std::array<VarId, 1>{0}, Tables::Scale::energy, {0, -1e15, -1e15});
  for (const Engine& engine : std::array<Engine, 3>{BpOptions{}, JtOptions{}, EnumerateOptions{}}) {
    CHECK(solve_one(graph, {.targets = {{0, 1}}}, engine).probabilities[1] == Approx(0.2));
  }
}

TEST_CASE("each engine answers the tasks in its row, and refuses the others") {
  FactorGraph graph;
  graph.add_block(2, 2);
  graph.add_factor(std::array<VarId, 1>{0}, Tables::Scale::energy, {2, 0});
  graph.add_factor(std::array<VarId, 2>{0, 1}, Tables::Scale::energy, {0, 0.1, 0.1, 0});
  const BruteForce truth(graph);
  const VarRanges all = all_variables(graph);
  using enum Task::Kind;
  for (const EngineInfo& engine : engines()) {
    for (const Task::Kind kind : {marginals, joint, log_z, map, sample}) {
      CAPTURE(engine.name, kind);
      const Task task{kind, kind == log_z ? VarRanges() : all};
      if (!can_answer(engine.defaults, kind)) {
        CHECK(contains(message_of<NoAnswer>([&] { solve_one(graph, task, engine.defaults); }),
                       "cannot answer"));
        continue;
      }
      const Solution got = solve_one(graph, task, engine.defaults);
      CHECK(got.summary.sampled == (engine.family == EngineInfo::Family::sampler));
      if (engine.family != EngineInfo::Family::automatic) CHECK(got.summary.engine == engine.name);
      if (kind == marginals)
        CHECK(largest_difference(got.probabilities, truth.marginals(all)) < 0.05);
      if (kind == joint) CHECK(largest_difference(got.probabilities, truth.joint(all)) < 0.05);
      if (kind == log_z) CHECK(got.log_z == Approx(truth.log_z()).margin(0.05));
      if (kind == map) CHECK(got.states == std::vector<State>{1, 1});
      if (kind == sample) CHECK(got.states.size() == 2);
    }
  }
}

TEST_CASE("an error advises only engines that can do the job") {
  const FactorGraph graph = random_graph(1, {.least_states = 2});
  const Task partial{Task::Kind::map, {{0, 1}}};
  CHECK(message_of<NoAnswer>([&] {
          solve_one(graph, partial, GibbsOptions{});
        }).ends_with("use auto or ve"));
  CHECK(contains(message_of<NoAnswer>(
                     [&] { solve(graph, {&partial, 1}, JtOptions{}, {.memory_bytes = 100}); }),
                 "use auto"));

  FactorGraph pigeons;
  pigeons.add_block(14, 13);
  Buffer<double> differ(169, 1);
  for (std::size_t k = 0; k < 13; ++k) differ[14 * k] = 0;
  for (VarId a = 0; a < 14; ++a) {
    for (VarId b = 0; b < a; ++b)
      pigeons.add_factor(std::array{a, b}, Tables::Scale::weight, differ);
  }
  const std::string message = message_of<NoAnswer>(
      [&] { solve_one(pigeons, {Task::Kind::log_z}, AutoOptions{.effort = 0.01}); });
  CHECK((contains(message, "none found") && !contains(message, "jt")));
}

TEST_CASE("a stop in the search for a marginal map leaves auto an answer") {
  // Wide enough that the search reports its first bound, which is the cue to interrupt it.
  constexpr VarId kHidden = 26;
  constexpr VarId kTargets = 60;
  FactorGraph graph;
  graph.add_block(kTargets + kHidden, 2);
  Random random(1);
  const auto add = [&](VarId a, VarId b) {
    graph.add_factor(std::array{a, b}, Tables::Scale::energy, {0, random.uniform(), 1, 0});
  };
  for (VarId h = 0; h < kHidden + 2; ++h) {
    for (VarId other = 0; other < h; ++other) add(kTargets - 2 + h, kTargets - 2 + other);
  }
  for (VarId t = 0; t < kTargets - 2; ++t) add(t, kTargets + t % kHidden);
  const Task task{Task::Kind::map, {{0, kTargets}}};
  REQUIRE(price_exact(graph, {&task, 1}, {}).searches);
  std::atomic<bool> interrupted = false;
  const Context context{.interrupted = &interrupted,
                        .progress = [&](std::string_view, double) { interrupted = true; }};
  const Solution got = solve(graph, {&task, 1}, AutoOptions{}, context).front();
  CHECK((got.summary.stopped && !got.summary.exact));
  CHECK(got.states.size() == kTargets);
  CHECK(std::isfinite(got.energy));
}

}  // namespace
}  // namespace sepset::test
