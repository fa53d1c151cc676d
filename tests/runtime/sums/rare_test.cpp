#include <bit>

#include "tests/runtime/sums/models.hpp"
#include "tests/support/catch.hpp"

// Models whose weight lies where plain draws seldom go.
namespace sepset::test {
namespace {

using Kind = Task::Kind;

// A wide network of noisy copies with no evidence, and an event that needs five rare faults.
FactorGraph network_with_rare_event(double fault) {
  constexpr VarId kNodes = 200;
  Random random(2);
  FactorGraph graph;
  graph.add_block(kNodes + 1, 2);
  const auto add = [&](std::span<const VarId> scope, Buffer<double> table) {
    graph.add_factor(scope, Tables::Scale::weight, std::move(table)).conditional = true;
  };
  for (VarId v = 0; v < 5; ++v) add(std::array{v}, {1 - fault, fault});
  for (VarId v = 5; v < kNodes; ++v) {
    add(std::array{random.below(v - 1), v - 1, v}, {0.9, 0.1, 0.5, 0.5, 0.5, 0.5, 0.1, 0.9});
  }
  Buffer<double> all(128, 0.0);  // it does not depend on the last node, but has to look at it
  for (std::size_t row = 0; row < 64; ++row) all[2 * row + (row >= 62 ? 1 : 0)] = 1;
  add(std::array<VarId, 7>{0, 1, 2, 3, 4, kNodes - 1, kNodes}, std::move(all));
  return graph;
}

TEST_CASE("an event is drawn ancestrally, or weighed if it is rare") {
  for (const double fault : {0.7, 0.01}) {
    const Solution got =
        ask(network_with_rare_event(fault), {Kind::joint, {{200, 1}}}, AutoOptions{.effort = 0.05});
    const double truth = std::pow(fault, 5);
    CHECK(got.probabilities[1] == Approx(truth).epsilon(0.2));
    CHECK(std::abs(got.probabilities[1] - truth) <=
          4 * got.summary.standard_error.value_or(1e-12 * truth));
  }
}

// Basic events, a gate for each pair of them, and last the top: whether any pair fails.
FactorGraph two_out_of(VarId events, double fault) {
  FactorGraph graph;
  graph.add_block(events, 2);
  const auto gate = [&](VarId a, VarId b, Buffer<double> table) {
    const VarId out = graph.add_block(1, 2);
    graph.add_factor(std::array{a, b, out}, Tables::Scale::weight, std::move(table)).conditional =
        true;
    return out;
  };
  for (VarId v = 0; v < events; ++v)
    graph.add_factor(std::array{v}, Tables::Scale::weight, {1 - fault, fault}).conditional = true;
  std::optional<VarId> any;
  for (VarId v = 0; v < events; ++v) {
    for (VarId u = 0; u < v; ++u) {
      const VarId both = gate(u, v, {1, 0, 1, 0, 1, 0, 0, 1});
      any = any ? gate(*any, both, {1, 0, 0, 1, 0, 1, 0, 1}) : both;
    }
  }
  return graph;
}

TEST_CASE("the top of a dense fault tree is found however it is asked for") {
  constexpr double kFault = 1e-4;
  const FactorGraph graph = two_out_of(36, kFault);
  const VarId top = graph.variable_count() - 1;
  const double truth = 1 - std::pow(1 - kFault, 35) * (1 + 35 * kFault);
  for (const Task& task :
       {Task{Kind::joint, {{top, 1}}}, Task{Kind::marginals, {{top, 1}}}, marginals_task(graph)}) {
    const Solution got = ask(graph, task, AutoOptions{.effort = 0.05});
    CHECK_FALSE(got.summary.unsettled());
    CHECK(got.probabilities.back() == Approx(truth).epsilon(0.15));
  }
  FactorGraph failed = graph;
  failed.clamp(top, 1);
  const Solution blame = ask(failed, {Kind::marginals, {{0, 2}}}, AutoOptions{.effort = 0.05});
  CHECK(blame.summary.standard_error.value() < 0.02);
  CHECK(blame.probabilities[3] == Approx(2.0 / 36).margin(3 * *blame.summary.standard_error));
}

TEST_CASE("where parity checks may hide a word, only the bounds are vouched for") {
  constexpr VarId kBits = 200;
  Random random(1);
  FactorGraph graph;
  graph.add_block(kBits, 2);
  std::vector<State> word(kBits);
  for (State& bit : word) bit = static_cast<State>(random.below(2));
  for (int check = 0; check < 600; ++check) {
    std::array<VarId, 4> scope{};
    State parity = 0;
    for (VarId i = 0; i < 4; ++i) parity ^= word[scope[i] = 4 * random.below(kBits / 4) + i];
    Buffer<double> table(16);
    for (unsigned row = 0; row < 16; ++row) table[row] = std::popcount(row) % 2 == parity ? 0 : 0.7;
    graph.add_factor(scope, Tables::Scale::energy, std::move(table));
  }
  // The word alone has weight 1.
  const Solution got = ask(graph, log_z_task(), AutoOptions{.effort = 0.1});
  CHECK(got.upper_bound.value() >= 0);
  CHECK((got.log_z >= 0 || (got.summary.unsettled() && !got.summary.standard_error)));
}

TEST_CASE("an overwhelming penalty is sampled as the constraint that it is") {
  for (const double penalty : {1e20, 1e300}) {
    FactorGraph graph = web(3, {.strength = 1});
    graph.add_factor(std::array<VarId, 2>{4, 9}, Tables::Scale::energy, {0, penalty, 0.5, 0});
    const Solution got = ask(graph, log_z_task(), ImportanceOptions{.width = 6});
    CHECK_FALSE(got.summary.unsettled());
    CHECK(got.log_z == Approx(ask(graph, log_z_task(), JtOptions{}).log_z).margin(0.02));
  }
}

}  // namespace
}  // namespace sepset::test
