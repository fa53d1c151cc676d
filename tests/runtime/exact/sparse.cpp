// Sparse tables in the exact engines, against the same tables written out.
#include <cmath>

#include "runtime/engines/exact/exact.hpp"
#include "runtime/engines/exact/planner.hpp"
#include "runtime/graph/sparse_tables.hpp"
#include "runtime/graph/sparsity.hpp"
#include "runtime/graph/timeline.hpp"
#include "runtime/support/no_answer.hpp"
#include "tests/support/brute_force.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_graphs.hpp"
#include "tests/support/simd_targets.hpp"

namespace sepset::test {
namespace sparse {
namespace {

using Kind = Task::Kind;
using Scale = Tables::Scale;
using Scope = std::vector<VarId>;

void add_table(FactorGraph& graph, const Scope& scope, Tables tables) {
  FactorGroup& group = graph.add_factor(scope, Scale::energy, {});
  group.tables = std::move(tables);
}

// The last variable is near a linear function of the others, which wraps, saturates or is cut off.
// Or else its few states are anywhere.
void add_band(FactorGraph& graph, const Scope& scope, double strength, Random& random) {
  std::vector<State> shape;
  std::vector<State> slopes;
  std::size_t size = 1;
  for (const VarId v : scope) {
    size *= shape.emplace_back(graph.block_of(v).cardinality);
    slopes.push_back(std::array{1, 1, 1, -1, 2}[random.below(5)]);
  }
  const State last = shape.back();
  const auto ends = random.below(4);
  const auto width = static_cast<State>(1 + random.below(3));
  const bool varies = random.below(2) == 0;
  const bool weights = strength < 100 && random.below(2) == 0;
  const double background = random.below(4) == 0 ? 1.2 * strength : kInfinity;
  Buffer<double> table(size, background);
  for (std::size_t row = 0; row < size / last; ++row) {
    State centre = last / 4;
    for (std::size_t c = shape.size() - 1, rest = row; c-- > 0; rest /= shape[c])
      centre += slopes[c] * static_cast<State>(rest % shape[c]);
    for (State d = 0; d < width; ++d) {
      const State x =
          std::array{(centre + d + 100 * last) % last, std::clamp(centre + d, 0, last - 1),
                     centre + d, static_cast<State>(random.below(last))}[ends];
      if (x >= 0 && x < last)
        table[row * last + x] = strength * (varies ? random.uniform() : 0.3 * d);
    }
  }
  for (std::size_t i = 0; weights && i < size; ++i) table[i] = std::exp(-table[i]);
  const Tables dense = Tables::shared(weights ? Scale::weight : Scale::energy, std::move(table));
  add_table(graph, scope, compressed(dense, shape, 1).value_or(dense));
}

void add_dense(FactorGraph& graph, const Scope& scope, double strength, double zeros,
               Random& random) {
  Buffer<double> table(1);
  for (const VarId v : scope) table.resize(table.size() * graph.block_of(v).cardinality);
  for (double& e : table) e = random.uniform() < zeros ? kInfinity : strength * random.uniform();
  graph.add_factor(scope, Scale::energy, std::move(table));
}

// Large variables joined by bands and sums, and two that may be small and touch any of them.
FactorGraph banded_graph(std::uint64_t seed, VarId large) {
  Random random(seed);
  const double strength = std::array{1.0, 3.0, 1e-9, 3000.0, 900.0}[seed % 5];
  FactorGraph graph;
  graph.add_block(1, 2 + static_cast<State>(random.below(2)));
  graph.add_block(1, large > 3 && random.below(3) == 0 ? 33 : 2);
  for (VarId i = 0; i < large; ++i) {
    const VarId v = graph.add_block(1, 28 + static_cast<State>(random.below(large > 3 ? 24 : 6)));
    if (i > 0) {
      Scope scope{v - 1 - random.below(std::min(i, 2U)), v};
      if (random.below(3) == 0) scope.insert(scope.begin(), scope[0] > 2 ? 2 : random.below(2));
      add_band(graph, scope, strength, random);
      if (random.below(8) == 0) add_band(graph, {v, v - 1}, strength, random);
    }
    add_dense(graph, {v}, strength, std::array{0.0, 0.0, 0.1, 0.6}[random.below(4)], random);
    for (const VarId small : {0, 1}) {
      if (random.below(2) == 0) add_dense(graph, {small, v}, strength, 0.02, random);
    }
  }
  if (random.below(4) == 0) graph.clamp(2 + random.below(large), 20);
  return graph;
}

std::size_t sweeps_for(const FactorGraph& graph, std::span<const Task> tasks) {
  std::size_t sweeps = 0;
  for (const auto& tree : exact::plan_exactly(graph, tasks, {}, {}, {}).trees)
    sweeps += tree->plan.sweeps.size();
  return sweeps;
}

template <class Solve>
std::vector<Solution> none_if_impossible(Solve solve) {
  try {
    return solve();
  } catch (const NoAnswer& error) {
    REQUIRE(error.reason() == NoAnswer::Reason::impossible);
    return {};
  }
}

void require_same(const FactorGraph& graph, const std::vector<Task>& tasks,
                  const std::vector<Solution>& got, const std::vector<Solution>& wanted) {
  const auto near = [](double x) { return Approx(x).epsilon(1e-12).margin(1e-9); };
  REQUIRE(got.size() == wanted.size());
  for (std::size_t t = 0; t < got.size(); ++t) {
    CAPTURE(t);
    REQUIRE(got[t].probabilities.size() == wanted[t].probabilities.size());
    double worst = 0;  // relative, since tails count
    for (std::size_t i = 0; i < got[t].probabilities.size(); ++i) {
      const double p = wanted[t].probabilities[i];
      const double error = std::abs(got[t].probabilities[i] - p) / (p + 1e-280);
      if (!(error <= worst)) worst = std::isnan(error) ? kInfinity : error;
    }
    REQUIRE(worst < 1e-8);
    REQUIRE(got[t].log_z == near(wanted[t].log_z));
    REQUIRE(got[t].energy == near(wanted[t].energy));
    REQUIRE(largest_difference(got[t].energies, wanted[t].energies) < 1e-8);
    const std::size_t width = graph.variable_count();
    if (tasks[t].targets != all_variables(graph)) continue;
    for (std::size_t row = 0; row < got[t].states.size() / width; ++row) {
      const double energy = energy_of(graph, std::span(got[t].states).subspan(row * width, width));
      REQUIRE(energy < kInfinity);
      if (tasks[t].ranks()) REQUIRE(energy == near(wanted[t].energies[row]));
    }
  }
}

std::vector<Task> every_kind(const FactorGraph& graph, std::uint64_t seed) {
  const VarId last = graph.variable_count() - 1;
  const VarRanges two{{last, 1}, {static_cast<VarId>(seed % last), 1}};
  return {{Kind::marginals, all_variables(graph)},
          {Kind::log_z},
          {Kind::map, all_variables(graph), 4},
          {Kind::joint, two},
          {Kind::map, two},
          {Kind::sample, all_variables(graph), 3}};
}

TEST_CASE("sweeps of sparse tables match enumeration") {
  std::size_t sweeps = 0;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph = banded_graph(seed, 3);
    const std::vector<Task> tasks = every_kind(graph, seed);
    const auto wanted = none_if_impossible([&] { return solve_enumerate(graph, tasks, {}, {}); });
    require_same(graph, tasks, none_if_impossible([&] { return solve_jt(graph, tasks, {}, {}); }),
                 wanted);
    if (!wanted.empty()) sweeps += sweeps_for(graph, tasks);
  }
  CHECK(sweeps > 10);
}

TEST_CASE("sweeps of sparse tables match the tables written out") {
  std::size_t sweeps = 0;
  std::uint64_t seed = 0;
  for_each_simd_target([&](const char* target) {
    for (const std::uint64_t end = seed + 12; seed < end; ++seed) {
      CAPTURE(seed, target);
      const FactorGraph graph = banded_graph(seed, 4 + seed % 3);
      const FactorGraph dense = with_dense_tables(graph, "a test", {});
      const std::vector<Task> tasks = every_kind(graph, seed);
      const auto wanted = none_if_impossible([&] { return solve_jt(dense, tasks, {}, {}); });
      const auto solve = [&] {
        return seed % 2 == 0 ? solve_jt(graph, tasks, {}, {}) : solve_ve(graph, tasks, {}, {});
      };
      require_same(graph, tasks, none_if_impossible(solve), wanted);
      if (!wanted.empty()) sweeps += sweeps_for(graph, tasks);
    }
  });
  CHECK(sweeps > 3 * seed);
}

TEST_CASE("small sparse tables of every layout match enumeration") {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    const FactorGraph dense = random_graph(seed, varied_recipe(seed));
    const FactorGraph graph = with_some_sparse_tables(dense, seed);
    std::vector<Task> tasks = every_kind(graph, seed);
    if (seed % 2 == 0) tasks = {tasks.back()};  // alone, its conditionals are drawn afterwards
    require_same(graph, tasks, none_if_impossible([&] { return solve_jt(graph, tasks, {}, {}); }),
                 none_if_impossible([&] { return solve_enumerate(dense, tasks, {}, {}); }));
  }
}

TEST_CASE("filters, batches and draws take sparse tables") {
  for (std::uint64_t seed = 0; seed < 15; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph = banded_graph(seed, 5);
    const FactorGraph dense = with_dense_tables(graph, "a test", {});
    Timeline timeline{.steps = graph.variable_count()};
    for (VarId v = 0; v < timeline.steps; ++v) timeline.asked_at.push_back(v);
    for (const FactorGroup& group : graph.groups) {
      for_each_scope(group.scope, 1, [&](std::size_t, std::span<const VarId> scope) {
        timeline.arrivals.push_back(std::ranges::max(scope));
      });
    }
    std::vector<Task> tasks{{Kind::marginals, all_variables(graph)}};
    tasks[0].timeline = std::make_shared<Timeline>(timeline);
    const auto solve = [&](const FactorGraph& which) {
      return none_if_impossible([&] { return solve_jt(which, tasks, {}, {}); });
    };
    require_same(graph, tasks, solve(graph), solve(dense));

    constexpr std::size_t kDraws = 2000;
    tasks = {{Kind::marginals, {{4, 1}}}, {Kind::sample, {{4, 1}}, kDraws}};
    const std::vector<Solution> drawn = solve(graph);
    if (drawn.empty()) continue;
    std::vector<double> shares(drawn[0].probabilities.size());
    for (const State state : drawn[1].states) shares[state] += 1.0 / kDraws;
    REQUIRE(largest_difference(shares, drawn[0].probabilities) < 0.05);

    if (graph.clamp_of(4) != kFree) continue;
    tasks = {{Kind::marginals, all_variables(graph)}, {Kind::log_z}};
    FactorGraph clamped = dense;
    clamped.clamp(4, drawn[1].states[0]);
    const BatchSolver batch(graph, Scope{4}, tasks, {});
    require_same(graph, tasks, batch.solve({drawn[1].states.data(), 1}), solve(clamped));
  }
}

TEST_CASE("sparse tables on the same variables are multiplied, and none is written out") {
  std::size_t merged = 0;
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    FactorGraph graph;
    graph.add_block(1, 2);
    graph.add_block(2, 130);
    add_band(graph, {0, 1, 2}, 2, random);
    add_band(graph, {2, 1}, 2, random);
    add_band(graph, {1, 2}, 2, random);
    const std::vector<Task> tasks = every_kind(graph, seed);
    const auto wanted = none_if_impossible([&] { return solve_enumerate(graph, tasks, {}, {}); });
    require_same(graph, tasks, none_if_impossible([&] { return solve_jt(graph, tasks, {}, {}); }),
                 wanted);
    if (!wanted.empty())
      merged += exact::plan_exactly(graph, tasks, {}, {}, {}).graph.groups.size() == 1;
  }
  CHECK(merged >= 3);
}

TEST_CASE("branch and bound takes sparse tables") {
  std::size_t searches = 0;
  for (std::uint64_t seed = 0; seed < 3; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    // Each switch pulls on one step of a hidden chain.
    constexpr VarId kSteps = 22;
    FactorGraph graph;
    graph.add_block(kSteps, 2);
    graph.add_block(kSteps, 48);
    for (VarId t = 0; t < kSteps; ++t) {
      add_dense(graph, {t}, 6, 0, random);
      add_dense(graph, {t, kSteps + t}, 1, 0, random);
      if (t == 0) continue;
      Buffer<double> moves(std::size_t{48} * 48, 0.0);
      for (State i = 0; i < 3 * 48; ++i)
        moves[i / 3 * 48 + (i / 3 + i % 3) % 48] = random.uniform();
      add_table(graph, {kSteps + t - 1, kSteps + t},
                *compressed(Tables::shared(Scale::weight, moves), std::array{48, 48}, 1));
    }
    const std::vector<Task> tasks{{Kind::map, {{0, kSteps}}}};
    searches += price_exact(graph, tasks, {}).searches && sweeps_for(graph, tasks) > 0 ? 1 : 0;
    require_same(graph, tasks, solve_jt(graph, tasks, {}, {}),
                 solve_jt(with_dense_tables(graph, "a test", {}), tasks, {}, {}));
  }
  CHECK(searches > 0);
}

// Returns the variable c = a + b, of counts from 0.
VarId add_sum(FactorGraph& graph, VarId a, VarId b) {
  const State as = graph.block_of(a).cardinality;
  const State bs = graph.block_of(b).cardinality;
  const VarId c = graph.add_block(1, as + bs - 1);
  Sparsity::Band band{.steps = {0, 1, 1}};
  for (State x = 0; x < as; ++x) band.add_run(std::array{x, 0, x}, bs, 1);
  const auto sparsity = std::make_shared<const Sparsity>(std::vector{as, bs, as + bs - 1},
                                                         std::vector{std::move(band)});
  add_table(graph, {a, b, c}, Tables::sparse(Scale::weight, sparsity, {0, 1}));
  graph.groups.back().conditional = true;
  return c;
}

VarId add_count(FactorGraph& graph, VarId first, VarId count) {
  if (count == 1) return first;
  const VarId left = add_count(graph, first, count / 2);
  return add_sum(graph, left, add_count(graph, first + count / 2, count - count / 2));
}

double log_binomial(double n, double k, double p) {
  return std::lgamma(n + 1) - std::lgamma(k + 1) - std::lgamma(n - k + 1) + k * std::log(p) +
         (n - k) * std::log1p(-p);
}

TEST_CASE("a count of many booleans fits a small memory, and its far tail is right") {
  constexpr VarId kCoins = 1500;
  FactorGraph graph;
  graph.add_block(kCoins, 2);
  for (VarId v = 0; v < kCoins; ++v) graph.add_factor(Scope{v}, Scale::weight, {0.9, 0.1});
  const VarId total = add_count(graph, 0, kCoins);
  graph.clamp(total, 1000);
  const std::vector<Task> tasks{
      {Kind::log_z}, {Kind::marginals, {{7, 1}}}, {Kind::map, {{0, kCoins}}}};
  const auto got = solve_jt(graph, tasks, {}, {.memory_bytes = 8 << 20});
  CHECK(got[0].log_z == Approx(log_binomial(kCoins, 1000, 0.1)).epsilon(1e-12));
  CHECK(got[1].probabilities[1] == Approx(1000.0 / kCoins).epsilon(1e-11));
  CHECK(std::ranges::count(got[2].states, 1) == 1000);
}

TEST_CASE("a count under shared parents costs its listed entries for each of their states") {
  constexpr VarId kCoins = 150;
  constexpr State kRates = 300;
  FactorGraph graph;
  graph.add_block(kCoins, 2);
  const VarId rate = graph.add_block(1, kRates);
  const auto chance = [](State r) { return (r + 0.5) / kRates / 2; };
  Buffer<double> table;
  for (State r = 0; r < kRates; ++r) table.insert(table.end(), {1 - chance(r), chance(r)});
  for (VarId v = 0; v < kCoins; ++v) graph.add_factor(Scope{rate, v}, Scale::weight, table);
  const Task task{Kind::marginals, {{add_count(graph, 0, kCoins), 1}}};
  const Solution one = solve_jt(graph, {&task, 1}, {}, {.threads = 1}).front();
  CHECK(*one.summary.clique_entries < 1.5 * kRates * kCoins * kCoins);
  for (const State k : {0, 40, 150}) {
    double wanted = 0;
    for (State r = 0; r < kRates; ++r) wanted += std::exp(log_binomial(kCoins, k, chance(r)));
    CHECK(one.probabilities[k] == Approx(wanted / kRates).epsilon(1e-10));
  }
  CHECK(solve_jt(graph, {&task, 1}, {}, {.threads = 2})[0].probabilities == one.probabilities);
}

TEST_CASE("the first order of a count starts at its leaves, though they have other parents") {
  constexpr VarId kCoins = 200;
  Random random(1);
  FactorGraph graph;
  graph.add_block(kCoins, 2);
  graph.add_block(2, 40);
  for (VarId v = 0; v < 2 * kCoins; ++v) add_dense(graph, {v / 2, kCoins + v % 2}, 1, 0, random);
  const VarId total = add_count(graph, 0, kCoins);
  for (FactorGroup& group : graph.groups) {
    if (group.tables.size < 2000) group.tables = expanded(group.tables);
  }
  for (const Kind kind : {Kind::marginals, Kind::map}) {
    const Task task{kind, {{total, 1}}};
    CHECK(estimate_exact(graph, {&task, 1}, {}).entries < 1.5 * 40 * 40 * kCoins * kCoins);
  }
}

}  // namespace
}  // namespace sparse
}  // namespace sepset::test
