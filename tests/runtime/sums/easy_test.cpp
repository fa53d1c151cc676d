#include "runtime/dispatch/easy_marginals.hpp"
#include "tests/runtime/sums/models.hpp"
#include "tests/support/catch.hpp"

namespace sepset::test {
namespace {

// With a random field of this strength, and a small one that is the same everywhere.
FactorGraph ising_grid(std::uint64_t seed, double coupling, double field) {
  constexpr VarId kSide = 12;
  Random random(seed);
  FactorGraph graph;
  graph.add_block(kSide * kSide, 2, kSide);
  const Buffer<double> edge{-coupling, coupling, coupling, -coupling};
  for (VarId v = 0; v < kSide * kSide; ++v) {
    graph.add_factor(std::array{v}, Tables::Scale::energy,
                     {0, 0.005 + field * (2 * random.uniform() - 1)});
    if (v % kSide > 0) graph.add_factor(std::array{v - 1, v}, Tables::Scale::energy, edge);
    if (v >= kSide) graph.add_factor(std::array{v - kSide, v}, Tables::Scale::energy, edge);
  }
  return graph;
}

TEST_CASE("beliefs are given only where chains bear them out, with an error that covers them") {
  int given = 0;
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    const double coupling = 0.1 * static_cast<double>(1 + seed % 8);
    const FactorGraph graph = ising_grid(seed, coupling, static_cast<double>(seed % 3));
    const Task task = marginals_task(graph);
    REQUIRE(looks_easy(graph, task, 1, {}));
    const std::optional<Solution> got = checked_beliefs(graph, task, 0.02, {.seed = seed});
    if (coupling < 0.15) CHECK(got.has_value());
    if (!got) continue;
    ++given;
    CHECK(largest_difference(got->probabilities, ask(graph, task, JtOptions{}).probabilities) <
          3 * got->summary.standard_error.value());
  }
  CHECK(given < 20);
}

TEST_CASE("chains overrule the beliefs in a few sites, where one observation tips them") {
  FactorGraph graph = ising_grid(0, 0.4, 0);
  graph.clamp(66, 0);
  const Task task{Task::Kind::marginals, {{30, 1}}};
  const Solution beliefs = ask(graph, task, BpOptions{});
  const double truth = ask(graph, task, JtOptions{}).probabilities[0];
  REQUIRE(std::abs(beliefs.probabilities[0] - truth) > 0.1);
  const Solution got = check_few_beliefs(beliefs, graph, task, 1, {});
  CHECK(got.probabilities[0] == Approx(truth).margin(0.05));
}

TEST_CASE("off a grid, only weak couplings look easy") {
  const FactorGraph weak = Magnet{.coupling = 0.02}.graph();
  const Task task = marginals_task(weak);
  CHECK(ask(weak, task, AutoOptions{.effort = 0.1}).summary.engine == "bp");
  CHECK_FALSE(looks_easy(weak, task, 2, {}));
  CHECK_FALSE(looks_easy(weak, log_z_task(), 1, {}));
  CHECK_FALSE(looks_easy(Magnet{.coupling = 0.03}.graph(), task, 1, {}));
}

}  // namespace
}  // namespace sepset::test
