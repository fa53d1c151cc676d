#include "runtime/engines/search/search.hpp"

#include <bit>

#include "runtime/dispatch/optimizers.hpp"
#include "runtime/dispatch/rivals.hpp"
#include "runtime/dispatch/solve.hpp"
#include "tests/runtime/search/models.hpp"
#include "tests/support/catch.hpp"

namespace sepset::test {
namespace {

Solution best_of(const FactorGraph& graph, const Engine& engine, const Context& context = {}) {
  const Task task = ask(Task::Kind::map, graph);
  return solve(graph, {&task, 1}, engine, context).front();
}

// What any answer owes. Returns whether it claims the optimum.
bool check_claims(const Solution& got, double energy, double least) {
  CHECK(got.energy == Approx(energy).margin(1e-9));
  CHECK(got.energy < kInfinity);
  if (got.lower_bound) CHECK(*got.lower_bound <= least + 1e-9);
  if (got.summary.exact) CHECK(got.energy <= least + 1e-9);
  return got.summary.exact;
}

TEST_CASE("search proves the optimum of small models, of all variables or of some") {
  for (std::uint64_t seed = 0; seed < 240; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph =
        seed < 60 ? small_dense_graph(seed) : random_graph(seed, varied_recipe(seed));
    const BruteForce truth(graph);
    const Task task{Task::Kind::map, {{0, graph.variable_count() / (seed % 4 == 3 ? 2 : 1)}}};
    const auto run = [&] { return solve(graph, {&task, 1}, SearchOptions{}, {}).front(); };
    if (!truth.possible()) {
      CHECK(refusal(run) == NoAnswer::Reason::impossible);
      continue;
    }
    const Solution got = run();
    CHECK(check_claims(got, truth.energy(task.targets, got.states),
                       truth.least_energy(task.targets)));
  }
}

TEST_CASE("bounds and proofs hold when work or memory runs short") {
  int proven = 0;
  int open = 0;
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    const FactorGraph graph = seed < 24 ? dense_graph(seed, 11, 3) : spin_glass(7, seed);
    if (refusal([&] { best_of(graph, IcmOptions{}); })) continue;
    const double least = best_of(graph, JtOptions{}).energy;
    for (const double effort : {1e-6, 1e-4, 1e-3}) {
      for (const std::size_t memory : {30'000, 300'000}) {
        for (const Engine& engine : {Engine(SearchOptions{effort}), Engine(AutoOptions{effort})}) {
          CAPTURE(seed, effort, memory, engine.index());
          const Solution got = best_of(graph, engine, {.memory_bytes = memory});
          ++(check_claims(got, energy_of(graph, got.states), least) ? proven : open);
        }
      }
    }
  }
  CHECK(proven > 30);
  CHECK(open > 30);
}

TEST_CASE("the search for a marginal map finds the optimum, and its bound holds") {
  int bounded = 0;
  int missed = 0;
  for (std::uint64_t seed = 0; seed < 36; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph = dense_graph(seed, 11, 2);
    const BruteForce truth(graph);
    if (!truth.possible()) continue;
    const VarRanges targets{{1, 8}};
    const double least = truth.least_energy(targets);
    const Solution start = project_map(graph, targets, best_of(graph, IcmOptions{}), {});
    for (const double effort : {2e-4, 1.0}) {
      const Solution got = search_marginal_map(graph, targets, start, effort, {});
      check_claims(got, truth.energy(targets, got.states), least);
      CHECK(got.energy <= start.energy + 1e-9);
      bounded += got.lower_bound ? 1 : 0;
      missed += effort == 1 && got.energy > least + 1e-9 ? 1 : 0;
    }
  }
  CHECK((bounded > 10 && missed == 0));
}

TEST_CASE("a marginal map too wide to eliminate is still found") {
  // Given the hub, which is summed out, each of the 60 targets has its own best state.
  constexpr VarId kTargets = 60;
  FactorGraph graph;
  graph.add_block(kTargets + 1, 2);
  add_energies(graph, {kTargets}, {0, 0.5});
  Random random(3);
  for (VarId v = 0; v < kTargets; ++v)
    add_energies(graph, {v, kTargets},
                 {random.uniform(), random.uniform(), random.uniform(), random.uniform()});
  const Task task{Task::Kind::map, {{0, kTargets}}};
  const double least = solve(graph, {&task, 1}, JtOptions{}, {}).front().energy;
  const Solution start =
      project_map(graph, task.targets, {.states = search::States(kTargets + 1)}, {});
  const Solution got = search_marginal_map(graph, task.targets, start, 0.02, {});
  CHECK(got.energy == Approx(least).margin(1e-9));
  CHECK(got.lower_bound.value() <= least);
}

TEST_CASE("auto proves the best assignment of workers to jobs") {
  constexpr VarId kJobs = 14;
  FactorGraph graph = all_different(kJobs, kJobs);
  Random random(7);
  std::vector<Buffer<double>> costs(kJobs, Buffer<double>(kJobs));
  for (VarId v = 0; v < kJobs; ++v) {
    for (double& cost : costs[v]) cost = random.below(100);
    add_energies(graph, {v}, costs[v]);
  }
  // The least cost of giving each set of jobs to the first workers.
  std::vector<double> least(1 << kJobs, kInfinity);
  least[0] = 0;
  for (unsigned set = 0; set + 1 < least.size(); ++set) {
    for (unsigned job = 0; job < kJobs; ++job) {
      double& next = least[set | 1U << job];
      next = std::min(next, least[set] + costs[std::popcount(set)][job]);
    }
  }
  const Solution got = best_of(graph, AutoOptions{});
  CHECK((got.summary.exact && got.energy == least.back()));
}

TEST_CASE("the optimizers go before an elimination only if it is costly and sums nothing") {
  const FactorGraph graph = dense_graph(0, 8, 3);
  const Task all = ask(Task::Kind::map, graph);
  const std::optional<Solution> got = search_briefly(graph, all, {.width = 7, .entries = 1e10}, {});
  REQUIRE((got && got->summary.exact));
  CHECK(got->energy == Approx(best_of(graph, JtOptions{}).energy));
  CHECK_FALSE(search_briefly(graph, all, {.width = 7, .entries = 1e8}, {}));
  CHECK_FALSE(
      search_briefly(graph, {Task::Kind::map, {{0, 3}}}, {.width = 7, .entries = 1e10}, {}));
}

TEST_CASE("search finds the ground state of a spin glass, on any number of threads") {
  const FactorGraph graph = spin_glass(9, 1);
  const SearchOptions options{.effort = 0.004};
  const Solution got = best_of(graph, options, {.threads = 1});
  CHECK(got.energy == Approx(best_of(graph, JtOptions{}).energy).margin(1e-9));
  const Solution again = best_of(graph, options, {.threads = 2});
  CHECK((again.states == got.states && again.lower_bound == got.lower_bound));
}

TEST_CASE("a stop leaves the search's best so far, and no proof") {
  const FactorGraph graph = spin_glass(30, 1);
  for (const int turns : {0, 1, 12}) {
    std::atomic<bool> interrupted = turns == 0;
    int seen = 0;
    const Context context{.interrupted = &interrupted, .progress = [&](std::string_view, double) {
                            interrupted = ++seen >= turns;
                          }};
    const Solution got = best_of(graph, SearchOptions{}, context);
    CHECK((got.summary.stopped && !got.summary.exact));
    CHECK(got.energy == energy_of(graph, got.states));
    CHECK(got.lower_bound.value() < got.energy);
  }
}

TEST_CASE("huge terms that can be avoided cost the search no precision, and others its proof") {
  for (std::uint64_t seed = 1; seed < 60; seed += 2) {
    CAPTURE(seed);
    const FactorGraph hard = dense_graph(6 * seed + 1, 9, 3);
    if (refusal([&] { best_of(hard, IcmOptions{}); })) continue;
    FactorGraph soft = hard;
    for (FactorGroup& group : soft.groups) {
      Buffer<double> values = *group.tables.values;
      std::ranges::replace(values, kInfinity, 1e17);
      group.tables.values = share(std::move(values));
    }
    const Solution got = best_of(soft, SearchOptions{});
    CHECK(check_claims(got, energy_of(hard, got.states), best_of(hard, JtOptions{}).energy));
    add_energies(soft, {0}, {0, 1e17, 1e17});
    add_energies(soft, {0}, {1e17, 0, 0});
    CHECK_FALSE(best_of(soft, SearchOptions{}).summary.exact);
  }
}

TEST_CASE("annealing starts hot enough to leave a deep valley") {
  // All agree. Each variable alone prefers state 0, and each pair a little the state 1.
  constexpr VarId kCount = 30;
  FactorGraph graph;
  graph.add_block(kCount, 2);
  for (VarId a = 0; a < kCount; ++a) {
    add_energies(graph, {a}, {0, 1});
    for (VarId b = 0; b < a; ++b) add_energies(graph, {a, b}, {0, 50, 50, -2});
  }
  CHECK(best_of(graph, IcmOptions{}).energy == 0);
  CHECK(best_of(graph, AnnealOptions{}).energy == kCount - kCount * (kCount - 1.0));
}

}  // namespace
}  // namespace sepset::test
