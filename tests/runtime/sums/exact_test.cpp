#include <algorithm>
#include <numeric>

#include "runtime/elimination/ordering/rotations.hpp"
#include "runtime/elimination/ordering/search.hpp"
#include "runtime/engines/conditioning/conditioning.hpp"
#include "runtime/graph/prune.hpp"
#include "runtime/support/no_answer.hpp"
#include "tests/runtime/sums/models.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_graphs.hpp"
#include "tests/support/simd_targets.hpp"

namespace sepset::test {
namespace {

using Kind = Task::Kind;

// No value if the graph is impossible.
template <class Work>
std::optional<Solution> if_possible(Work work) {
  try {
    return work();
  } catch (const NoAnswer& error) {
    REQUIRE(error.reason() == NoAnswer::Reason::impossible);
    return std::nullopt;
  }
}

Solution by_search(const FactorGraph& graph, const Task& task) {
  return condition_by_search(exact::Compact(graph, task, {}), 1e10, {}).value();
}

template <class Solver>
void check_against_enumeration(std::initializer_list<Kind> kinds, Solver solver) {
  int possible = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph = random_graph(seed, varied_recipe(seed));
    const BruteForce truth(graph);
    possible += truth.possible() ? 1 : 0;
    for (const Kind kind : kinds) {
      const VarId count = graph.variable_count();
      const VarRanges some = count < 3 ? VarRanges{{0, 1}} : VarRanges{{count - 2, 2}, {0, 1}};
      const Task task{kind, kind == Kind::log_z ? VarRanges{}
                            : seed % 2 == 0     ? some
                                                : all_variables(graph)};
      const std::optional<Solution> got = if_possible([&] { return solver(graph, task); });
      REQUIRE(got.has_value() == truth.possible());
      if (!got) continue;
      REQUIRE(got->summary.exact);
      if (kind == Kind::log_z) {
        REQUIRE(got->log_z == Approx(truth.log_z()).margin(1e-10));
      } else {
        const auto wanted =
            kind == Kind::joint ? truth.joint(task.targets) : truth.marginals(task.targets);
        REQUIRE(largest_difference(got->probabilities, wanted) < 1e-10);
      }
    }
  }
  REQUIRE(possible > 150);
}

TEST_CASE("counting agrees with enumeration") {
  check_against_enumeration({Kind::log_z, Kind::marginals, Kind::joint}, by_search);
}

TEST_CASE("conditioning agrees with enumeration") {
  check_against_enumeration(
      {Kind::log_z, Kind::marginals, Kind::joint},
      [](auto& graph, auto& task) { return ask(graph, task, ConditioningOptions{}); });
}

TEST_CASE("at the tree width, the engines on a join graph are exact") {
  check_against_enumeration({Kind::log_z, Kind::marginals}, [](auto& graph, auto& task) {
    return ask(graph, task, GbpOptions{.width = 9});
  });
  for (const Engine& engine :
       {Engine(MiniBucketOptions{.width = 9}), Engine(ImportanceOptions{.width = 9})}) {
    check_against_enumeration({Kind::log_z},
                              [&](auto& graph, auto& task) { return ask(graph, task, engine); });
  }
}

TEST_CASE("learned clauses lose no solution of a formula that falls into parts") {
  int possible = 0;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph = random_formula(seed, 70, 170 + 2 * static_cast<int>(seed), 8);
    const Task task = marginals_task(graph);
    const auto truth = if_possible([&] { return ask(graph, task, JtOptions{}); });
    const auto got = if_possible([&] { return by_search(graph, task); });
    REQUIRE(got.has_value() == truth.has_value());
    if (!got) continue;
    ++possible;
    REQUIRE(got->log_z == Approx(ask(graph, log_z_task(), JtOptions{}).log_z).margin(1e-10));
    REQUIRE(largest_difference(got->probabilities, truth->probabilities) < 1e-10);
  }
  CHECK(possible > 15);
  CHECK(possible < 55);
}

TEST_CASE("a count with many conflicts is the sum of its two halves") {
  FactorGraph graph = random_formula(1, 130, 510, 130);
  const double whole = by_search(graph, log_z_task()).log_z;
  exact::Sums halves;
  for (const State state : {0, 1}) {
    graph.clamp(0, state);
    const auto half = if_possible([&] { return by_search(graph, log_z_task()); });
    if (half) halves.add(half->log_z, {});
  }
  CHECK(halves.log_z == Approx(whole).margin(1e-10));
}

TEST_CASE("a cutset is exact where the junction tree has no room") {
  const Context small{.memory_bytes = std::size_t{1} << 18};
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    const FactorGraph graph = web(seed, {.density = 0.9, .zeros = seed % 2 == 0 ? 0 : 0.03});
    for (const Task& task : {marginals_task(graph), Task{Kind::joint, {{3, 2}}}, log_z_task()}) {
      CHECK_THROWS_AS(ask(graph, task, JtOptions{}, small), NoAnswer);
      const Solution got = ask(graph, task, AutoOptions{}, small);
      const Solution truth = ask(graph, task, JtOptions{});
      CHECK(got.summary.engine == "conditioning");
      CHECK(got.summary.exact);
      CHECK(largest_difference(got.probabilities, truth.probabilities) < 1e-12);
      if (task.kind == Kind::log_z) CHECK(got.log_z == Approx(truth.log_z).margin(1e-11));
    }
  }
}

TEST_CASE("a huge reward does not round away the differences between a cutset's cases") {
  FactorGraph graph = web(1, {.density = 0.9});
  const Task task = marginals_task(graph);
  const Solution truth = ask(graph, task, JtOptions{});
  graph.add_factor(std::array{VarId{4}}, Tables::Scale::energy, {-1e15, -1e15});
  const Solution got = ask(graph, task, AutoOptions{}, {.memory_bytes = std::size_t{1} << 18});
  CHECK(got.summary.engine == "conditioning");
  CHECK(largest_difference(got.probabilities, truth.probabilities) < 1e-12);
}

TEST_CASE("at the tree width, a huge penalty acts as a constraint") {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    for (const double penalty : {1e17, 1e20, 1e30, 1e300}) {
      CAPTURE(seed, penalty);
      const auto with = [&](double energy) {
        FactorGraph graph = web(seed, {.variables = 12, .density = 0.3});
        for (VarId v = 0; v < 11; ++v) {
          graph.add_factor(std::array{v, v + 1}, Tables::Scale::energy,
                           {0, 0, energy * (1 + v / 7.0), v % 3 == 0 ? energy : 0});
        }
        return graph;
      };
      const FactorGraph graph = with(penalty);
      const Task task = marginals_task(graph);
      const Solution got = ask(graph, task, GbpOptions{.width = 12});
      CHECK(got.summary.exact);
      CHECK(largest_difference(got.probabilities,
                               BruteForce(with(kInfinity)).marginals(task.targets)) < 1e-10);
    }
  }
}

TEST_CASE("conditioning gives up when its work is spent") {
  CHECK_THROWS_WITH(
      ask(web(1, {.variables = 60}), log_z_task(), ConditioningOptions{.effort = 1e-3}),
      "conditioning did not finish with an effort of 0.001; raise that or "
      "Context::memory_bytes, or use auto, which may approximate");
}

TEST_CASE("the gates of a circuit that nothing reads are summed at any width") {
  constexpr VarId kInputs = 60;
  Random random(1);
  FactorGraph graph;
  graph.add_block(600, 2);
  for (VarId gate = kInputs; gate < graph.variable_count(); ++gate) {
    const VarId a = random.below(gate);
    const VarId b = (a + 1 + random.below(gate - 1)) % gate;
    graph.add_factor(std::array{a, gate}, Tables::Scale::weight, {0, 1, 1, 1});
    graph.add_factor(std::array{b, gate}, Tables::Scale::weight, {0, 1, 1, 1});
    graph.add_factor(std::array{a, b, gate}, Tables::Scale::weight, {1, 1, 1, 1, 1, 1, 1, 0});
  }
  const Solution got = ask(graph, log_z_task(), ConditioningOptions{.effort = 0.01});
  CHECK(got.log_z == Approx(kInputs * std::log(2.0)));
}

TEST_CASE("annealing finds a cheaper order than the greedy one, alike on every processor") {
  Random random(5);
  exact::Hypergraph graph;
  while (graph.size() < 300) graph.add_variable(graph.size() % 7 == 0 ? 3 : 2);
  for (Index v = 3; v < graph.size(); ++v) {
    graph.edges.add(std::array{random.below(v - 1), v});
    if (v % 2 == 0) graph.edges.add(std::array{v - 1, v});
  }
  const Context context;
  const exact::OrderSearch greedy(graph, kInfinity, context);
  const auto anneal = [&] { return anneal_order(graph, greedy.best(), 1500, Random(1), context); };
  const std::vector<Index> order = anneal();
  REQUIRE(std::ranges::is_permutation(order, greedy.best().order));
  CHECK(make_buckets(graph, order, kInfinity).cost.entries < greedy.best().cost.entries / 1.5);
  for_each_simd_target([&](const char* /*name*/) { CHECK(anneal() == order); });
}

}  // namespace
}  // namespace sepset::test
