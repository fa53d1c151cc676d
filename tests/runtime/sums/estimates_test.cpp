#include <atomic>

#include "runtime/engines/conditioning/counter.hpp"
#include "runtime/engines/importance/portfolio.hpp"
#include "runtime/engines/importance/resampling.hpp"
#include "runtime/support/no_answer.hpp"
#include "tests/runtime/sums/models.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_graphs.hpp"

namespace sepset::test {
namespace {

using Kind = Task::Kind;
using Rule = exact::Propagation::Rule;

// Errors in units of their stated standard errors.
struct Coverage {
  std::vector<double> scores;

  void add(double error, double stated) {
    scores.push_back(std::abs(error) / stated);
    CAPTURE(error, stated);
    CHECK(scores.back() < 5);
  }
  [[nodiscard]] double within(double deviations) const {
    const auto count = std::ranges::count_if(scores, [&](double z) { return z <= deviations; });
    return static_cast<double>(count) / static_cast<double>(scores.size());
  }
  // A normal error is within 1 and 2 of them 68% and 95% of the time. Weights have a heavier tail.
  void check() const {
    CHECK(within(1) > 0.5);
    CHECK(within(1) < 0.9);
    CHECK(within(2) > 0.85);
    CHECK(within(3) > 0.96);
  }
};

TEST_CASE("the bounds of mini-buckets hold at every width") {
  int loose = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph = seed % 2 == 0
                                  ? random_graph(seed / 2, varied_recipe(seed / 2))
                                  : web(seed, {8, 3, 0.7, seed % 3 == 0 ? 900.0 : 2.0, 0.3});
    const BruteForce truth(graph);
    const MiniBucketOptions options{.width = 1 + seed % 3, .iterations = seed % 5 * 4};
    if (!truth.possible()) {
      CHECK_THROWS_AS(ask(graph, log_z_task(), options), NoAnswer);
      continue;
    }
    const double bound = ask(graph, log_z_task(), options).upper_bound.value();
    REQUIRE(bound >= truth.log_z() - 1e-9);
    loose += bound > truth.log_z() + 1e-3 ? 1 : 0;
    const Solution map = ask(graph, {Kind::map, all_variables(graph)}, options);
    const double least = truth.least_energy(all_variables(graph));
    REQUIRE(map.energy == Approx(energy_of(graph, map.states)).margin(1e-9));
    REQUIRE(map.energy < kInfinity);
    REQUIRE((map.summary.exact ? map.energy : map.lower_bound.value()) <= least + 1e-9);
  }
  CHECK(loose > 100);
}

TEST_CASE("iterations tighten the bounds of mini-buckets") {
  const FactorGraph graph = web(1, {.strength = 1});
  const Task map{Kind::map, all_variables(graph)};
  const MiniBucketOptions plain{.width = 3, .iterations = 0};
  const MiniBucketOptions tightened{.width = 3};
  CHECK(ask(graph, log_z_task(), tightened).log_z < ask(graph, log_z_task(), plain).log_z - 1);
  CHECK(*ask(graph, map, tightened).lower_bound > *ask(graph, map, plain).lower_bound + 1);
}

TEST_CASE("gbp starts from the fixed point of bp, and gains with its width") {
  double narrow = 0;
  double wide = 0;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const FactorGraph graph = web(seed, {.variables = 16, .density = 0.4});
    const Task task = marginals_task(graph);
    const GbpOptions bethe{{.tolerance = 1e-10, .iterations = 500}, 1};
    const BpOptions bp{{.tolerance = 1e-10}};
    CHECK(ask(graph, log_z_task(), bethe).log_z ==
          Approx(ask(graph, log_z_task(), bp).log_z).margin(1e-6));
    const Solution first = ask(graph, task, bethe);
    CHECK(largest_difference(first.probabilities, ask(graph, task, bp).probabilities) < 1e-6);
    const Solution truth = ask(graph, task, JtOptions{});
    narrow += largest_difference(first.probabilities, truth.probabilities);
    wide += largest_difference(ask(graph, task, GbpOptions{.width = 6}).probabilities,
                               truth.probabilities);
  }
  CHECK(wide < narrow / 2);
}

// estimate(problem, order, random) is one sampler alone.
template <class MakeGraph, class Sampler>
void check_sampler(MakeGraph make_graph, Sampler estimate, double most_error = 0.2) {
  Coverage of_log_z;
  Coverage of_cells;
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    const FactorGraph graph = make_graph(seed);
    const Task task = seed % 3 == 0 ? Task{Kind::joint, {{5, 1}, {2, 1}}} : marginals_task(graph);
    const exact::Compact problem(graph, task, {});
    const std::vector<Index> order = order_for_clusters(problem.model().shape, 0, {});
    const importance::Estimate got = estimate(problem, order, Random(seed)).value();
    of_log_z.add(got.log_z - ask(graph, log_z_task(), JtOptions{}).log_z, got.log_z_error + 1e-12);
    of_cells.add(largest_difference(problem.probabilities(got.cells),
                                    ask(graph, task, JtOptions{}).probabilities),
                 got.cell_error);
    CHECK(got.log_z_error < most_error);
  }
  CHECK(of_log_z.within(2) > 0.8);
  CHECK(of_cells.within(4) == 1);
}

TEST_CASE("each proposal gives unbiased sums") {
  for (const Rule rule : {Rule::bound, Rule::estimate, Rule::near_mode}) {
    // Holding variables at a mode hides the states that the mode forbids.
    const double zeros = rule == Rule::near_mode ? 0 : 0.2;
    check_sampler([&](std::uint64_t seed) { return web(seed, {10, 3, 0.6, 0.7, zeros}); },
                  [&](const exact::Compact& problem, std::span<const Index> order, Random random) {
                    const Context context;
                    const std::vector<State> mode(order.size(), 0);
                    const importance::Proposal proposal(
                        problem.model(), problem.cells(), {problem.model().shape, order, {3}}, rule,
                        rule == Rule::near_mode ? 0 : 3, context, mode);
                    return proposal.estimate(0, 8000, random, context);
                  });
  }
}

TEST_CASE("annealing gives unbiased sums, also with zeros and with clusters") {
  check_sampler(
      [](std::uint64_t seed) {
        return seed % 5 == 0
                   ? Magnet{10, 0.4, 0.05}.graph()
                   : web(seed, {10, seed % 2 == 0 ? 2 : 3, 0.5, 1, seed % 4 == 1 ? 0.2 : 0});
      },
      [](const exact::Compact& problem, std::span<const Index> order, Random random) {
        const Context context;
        return importance::Annealing(problem.model(), problem.cells(), order, context)
            .estimate(1e7, random);
      });
}

// A network with some rare states and some gates, whose last two variables are observed.
FactorGraph faulty_network(std::uint64_t seed) {
  constexpr VarId kNodes = 14;
  Random random(seed);
  FactorGraph graph;
  graph.add_block(kNodes, 3);
  for (VarId v = 0; v < kNodes; ++v) {
    std::vector<VarId> scope{v};
    if (v > 3) scope = {random.below(v - 1), v - 1, v};
    Buffer<double> table;
    for (int row = 0; row < (v > 3 ? 9 : 1); ++row) {
      std::array weights{0.1 + random.uniform(), 0.1 + random.uniform(), 0.1 + random.uniform()};
      if (v % 3 != 2) weights[random.below(3)] = v % 3 == 0 ? 1e-5 : 0;
      if (v == 7) weights = {row % 2 == 0 ? 1.0 : 0.0, 0, row % 2 == 0 ? 0.0 : 1.0};
      for (const double w : weights) table.push_back(w / (weights[0] + weights[1] + weights[2]));
    }
    graph.add_factor(scope, Tables::Scale::weight, std::move(table)).conditional = true;
  }
  graph.clamp(11, 0);
  graph.clamp(12, 1);
  return graph;
}

TEST_CASE("likelihood weighting gives unbiased sums") {
  check_sampler(
      faulty_network, [](const exact::Compact& problem, std::span<const Index>, Random random) {
        const Context context;
        const importance::LikelihoodWeighting sampler(problem.model(), problem.cells(), context);
        CHECK(sampler.raises_any());
        return sampler.estimate(3e6, random);
      });
}

TEST_CASE("sampling by search gives unbiased sums") {
  check_sampler(
      [](std::uint64_t seed) { return random_formula(seed, 70, 130, 10); },
      [](const exact::Compact& problem, std::span<const Index>, Random random) {
        const auto formula = conditioning::encode(problem.model(), problem.cells(), 1e9, {});
        const auto run = [&](Random own) { return sample_models(*formula, 1e6, own, {}).value(); };
        return importance::replicate({}, problem.cells().size, random, run, {});
      },
      1);
}

TEST_CASE("under a tiny memory limit, bounds hold and stated errors cover the truth") {
  Coverage of_log_z;
  Coverage of_events;
  Coverage of_marginals;
  const AutoOptions brief{.effort = 0.003};
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph = web(
        seed, {24, 2, 0.8, 0.3 + 0.25 * static_cast<double>(seed % 4), seed % 3 == 0 ? 0.03 : 0});
    const Context tiny{.seed = seed, .memory_bytes = std::size_t{1} << 18};
    const std::array tasks{log_z_task(), marginals_task(graph)};
    const std::vector<Solution> truth = solve(graph, tasks, JtOptions{}, {});

    const Solution z = ask(graph, tasks[0], brief, tiny);
    REQUIRE(z.lower_bound.value_or(-kInfinity) <= truth[0].log_z + 1e-9);
    REQUIRE(z.upper_bound.value_or(kInfinity) >= truth[0].log_z - 1e-9);
    REQUIRE((z.summary.exact || z.summary.standard_error || (z.lower_bound && z.upper_bound)));
    if (z.summary.standard_error) of_log_z.add(z.log_z - truth[0].log_z, *z.summary.standard_error);

    const Solution event = ask(graph, {Kind::joint, {{0, 1}}}, brief, tiny);
    if (!event.summary.exact) {
      of_events.add(event.probabilities[1] - truth[1].probabilities[1],
                    event.summary.standard_error.value());
    }
    const Solution all = ask(graph, tasks[1], brief, tiny);
    if (all.summary.exact) continue;
    of_marginals.add(largest_difference(all.probabilities, truth[1].probabilities),
                     all.summary.standard_error.value());
  }
  REQUIRE(std::min({of_log_z.scores.size(), of_events.scores.size(), of_marginals.scores.size()}) >
          35);
  of_log_z.check();
  of_events.check();
  // The worst of 24 errors, against the largest of their standard errors.
  CHECK(of_marginals.within(3) > 0.9);
}

TEST_CASE("an event that parts a cold glass's mirror modes is right, or in doubt") {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    FactorGraph graph;
    graph.add_block(33, 2);
    graph.add_factor(std::array{VarId{0}}, Tables::Scale::energy, {0, 0.5});
    for (VarId v = 0; v < 33; ++v) {
      for (VarId u = 0; u < v; ++u) {
        const double j = 30 * (2 * random.uniform() - 1);
        if (random.uniform() < 0.5)
          graph.add_factor(std::array{u, v}, Tables::Scale::energy, {-j, j, j, -j});
      }
    }
    const Solution got = ask(graph, {Kind::joint, {{0, 1}}}, AutoOptions{.effort = 0.003},
                             {.seed = seed, .memory_bytes = 150'000});
    const double error = std::abs(got.probabilities[1] - 1 / (1 + std::exp(0.5)));  // by symmetry
    CAPTURE(error, got.summary.standard_error.value_or(0));
    CHECK((got.summary.unsettled() || error < 8 * got.summary.standard_error.value_or(1e-10)));
  }
}

TEST_CASE("auto weighs both modes of a magnet, where beliefs hold to one") {
  const Magnet magnet;
  const Task first{Kind::marginals, {{0, 1}}};
  CHECK(ask(magnet.graph(), first, GbpOptions{.width = 8}).probabilities[1] > 0.99);
  const Solution got = ask(magnet.graph(), first, AutoOptions{.effort = 0.05});
  CHECK(got.summary.standard_error.value() < 0.02);
  CHECK(std::abs(got.probabilities[1] - magnet.probability()) < 4 * *got.summary.standard_error);
}

TEST_CASE("tempered chains cross between modes, and plain ones say that they do not") {
  const Magnet magnet{16, 0.5, 0.03};
  const Task first{Kind::marginals, {{0, 1}}};
  CHECK(ask(magnet.graph(), first, GibbsOptions{.temperatures = 1}).summary.converged == false);
  for (const GibbsOptions& options : {GibbsOptions{}, GibbsOptions{.temperatures = 3}}) {
    const Solution got = ask(magnet.graph(), first, options);
    CHECK(got.summary.converged == true);
    CHECK(got.probabilities[1] == Approx(magnet.probability()).margin(0.04));
  }
}

TEST_CASE("tempering and cluster moves keep the distribution") {
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    FactorGraph graph = seed % 2 == 0 ? random_graph(seed / 2, varied_recipe(seed / 2))
                                      : web(seed, {6, 2, 0.7, 1.5});
    if (seed % 4 == 1) {  // Potts terms, and one that is not
      graph = web(seed, {5, 3, 0.1, 1});
      for (VarId v = 1; v < 5; ++v) {
        graph.add_factor(std::array{v - 1, v}, Tables::Scale::energy, {0, 2, 2, 2, 0, 2, 2, 2, 0});
      }
    }
    const BruteForce truth(graph);
    if (!truth.possible()) continue;
    const Solution got =
        ask(graph, marginals_task(graph), GibbsOptions{.sweeps = 3000, .temperatures = 3});
    CHECK(largest_difference(got.probabilities, truth.marginals(all_variables(graph))) < 0.025);
  }
}

TEST_CASE("resampling draws from both modes, and declines where its populations disagree") {
  const Magnet magnet{40, 0.15, 0.01};
  const Task task{.kind = Kind::sample, .targets = {{0, 1}}, .count = 2000};
  const Solution got = importance::draw_by_resampling(magnet.graph(), task, 4e8, {}).value();
  REQUIRE(got.states.size() == task.count);
  const auto up = static_cast<double>(std::ranges::count(got.states, 1));
  CHECK(up / 2000 == Approx(magnet.probability()).margin(0.04));
  const FactorGraph glass = web(1, {.variables = 80, .strength = 6});
  CHECK_FALSE(importance::draw_by_resampling(glass, task, 4e8, {}));
}

TEST_CASE("threads change no estimate, and the seed does") {
  const FactorGraph graph = web(4, {.variables = 50, .strength = 1, .zeros = 0.01});
  const auto run = [&](std::uint64_t seed, int threads) {
    return ask(graph, marginals_task(graph), AutoOptions{.effort = 0.02},
               {.seed = seed, .threads = threads});
  };
  const Solution one = run(1, 1);
  CHECK(run(1, 3).probabilities == one.probabilities);
  CHECK(run(2, 1).summary.standard_error != one.summary.standard_error);
}

TEST_CASE("an interrupt leaves the best estimate so far") {
  const FactorGraph graph = web(4, {.variables = 50});
  std::atomic<bool> interrupted = false;
  Context context{.interrupted = &interrupted};
  context.progress = [&](std::string_view stage, double done) {
    if (stage == "sampling" && done == 1) interrupted = true;
  };
  const Solution got = ask(graph, log_z_task(), AutoOptions{.effort = 0.2}, context);
  CHECK(got.summary.stopped);
  CHECK(got.summary.engine == "importance");
  const Solution later = ask(graph, log_z_task(), AutoOptions{.effort = 0.05});
  CHECK(std::abs(got.log_z - later.log_z) < 5 * got.summary.standard_error.value() + 0.05);
}

TEST_CASE("a model that is too large to sample gets bounds that hold") {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const FactorGraph graph =
        web(seed, {.density = 0.9, .strength = 2, .zeros = seed % 2 == 0 ? 0 : 0.02});
    const Solution got =
        ask(graph, log_z_task(), AutoOptions{.effort = 1e-5}, {.memory_bytes = 1U << 18});
    const double truth = ask(graph, log_z_task(), JtOptions{}).log_z;
    CHECK(got.summary.engine == "bp");
    CHECK(got.lower_bound.value() <= std::min(truth, got.log_z));
    CHECK(got.upper_bound.value() >= std::max(truth, got.log_z));
  }
}

}  // namespace
}  // namespace sepset::test
