// Sparse tables in the approximate engines and the optimizers, against the same tables written out.
#include "runtime/dispatch/engines.hpp"

#include <cmath>
#include <numeric>

#include "runtime/dispatch/solve.hpp"
#include "runtime/graph/sparse_tables.hpp"
#include "runtime/reduced_graph/domains.hpp"
#include "runtime/reduced_graph/feasible.hpp"
#include "runtime/reduced_graph/moves.hpp"
#include "runtime/reduced_graph/sat.hpp"
#include "runtime/support/no_answer.hpp"
#include "tests/support/brute_force.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_graphs.hpp"

namespace sepset::test {
namespace {

using enum Task::Kind;

// No value if the engine refuses.
std::optional<Solution> answer(const FactorGraph& graph, Task::Kind kind, const Engine& engine,
                               const Context& context = {}) {
  const Task task{kind, kind == log_z   ? VarRanges()
                        : kind == joint ? VarRanges{{0, 2}}
                                        : all_variables(graph)};
  try {
    return solve(graph, {&task, 1}, engine, context).front();
  } catch (const NoAnswer&) {
    return std::nullopt;
  }
}

void check_twins(const FactorGraph& sparse, Task::Kind kind, const Engine& engine, double margin) {
  CAPTURE(about(engine).name, kind);
  const auto got = answer(sparse, kind, engine);
  const auto wanted = answer(with_dense_tables(sparse, "a test", {}), kind, engine);
  REQUIRE(got.has_value() == wanted.has_value());
  if (!got) return;
  CHECK(largest_difference(got->probabilities, wanted->probabilities) < margin);
  if (kind == log_z) CHECK(got->log_z == Approx(wanted->log_z).epsilon(0).margin(margin));
  if (kind == map) CHECK(got->energy == Approx(wanted->energy).epsilon(0).margin(margin));
  if (kind == sample) CHECK(energy_of(sparse, got->states) < kInfinity);
}

void add_sparse(FactorGraph& graph, const std::vector<VarId>& scope, Tables tables) {
  graph.add_factor(scope, tables.scale, {}).tables = std::move(tables);
}

// Lists the entries at which the last state is near a weighted sum of the others, and a few more.
Tables random_band(const std::vector<State>& shape, double background, Random& random) {
  const State slope = std::array{1, 1, 2, -1}[random.below(4)];
  const State width = 1 + static_cast<State>(random.below(3));
  const bool varies = random.below(3) > 0;
  const State last = shape.back();
  const std::size_t rows = std::reduce(shape.begin(), shape.end() - 1, 1, std::multiplies());
  std::vector<std::size_t> entries;
  std::vector<double> values{background};
  for (std::size_t row = 0; row < rows; ++row) {
    const auto centre = static_cast<State>(slope * (row % last) + row / last + 4 * last) % last;
    for (State s = 0; s < last; ++s) {
      const bool near = (s - centre + last) % last < width;
      if (!near && (width == 1 || random.below(300) > 0)) continue;
      entries.push_back(row * last + s);
      values.push_back(varies ? 2 * random.uniform() : 0.5);
      if (varies && random.below(50) == 0) values.back() = background;
    }
  }
  return sparse_tables(shape, entries, Tables::Scale::energy, values);
}

// Tables too large to be written out, on a chain or a ring, with repeated scopes and evidence.
FactorGraph random_banded_graph(std::uint64_t seed, bool triples, bool ring) {
  constexpr VarId kCount = 5;
  Random random(seed);
  const State states = triples ? 18 : 66;
  FactorGraph graph;
  graph.add_block(kCount, states);
  for (VarId v = 0; v < kCount; ++v) {
    Buffer<double> unary(states);
    for (double& energy : unary) energy = (seed % 5 == 4 ? 900 : 3) * random.uniform();
    if (seed % 2 == 1) unary[random.below(states)] = kInfinity;
    graph.add_factor(std::array{v}, Tables::Scale::energy, std::move(unary));
  }
  const auto join = [&](const std::vector<VarId>& scope, bool hard) {
    add_sparse(graph, scope,
               random_band(std::vector(scope.size(), states), hard ? kInfinity : 5, random));
  };
  for (VarId v = 0; v + 1 < kCount; v += triples ? 2 : 1)
    join(triples ? std::vector{v, v + 1, v + 2} : std::vector{v + 1, v}, random.below(3) > 0);
  if (ring) join({kCount - 1, 0}, false);
  if (seed % 3 == 0) join({0, 1}, false);
  if (seed % 4 == 0) graph.clamp(1, 7);
  return graph;
}

// Booleans on a ring, of which exactly `total` are true, by a balanced tree of sums.
FactorGraph counted_ring(VarId count, State total, double coupling) {
  FactorGraph graph;
  graph.add_block(count, 2);
  std::vector<VarId> sums(count);
  std::iota(sums.begin(), sums.end(), 0);
  for (VarId v = 0; v < count; ++v) {
    graph.add_factor(std::array{v}, Tables::Scale::energy, {0, std::sin(v)});
    graph.add_factor(std::array{v, (v + 1) % count}, Tables::Scale::energy,
                     {0, coupling, coupling, 0});
  }
  for (std::size_t next = 0; next + 1 < sums.size(); next += 2) {
    const State a = graph.block_of(sums[next]).cardinality;
    const State b = graph.block_of(sums[next + 1]).cardinality;
    sums.push_back(graph.add_block(1, a + b - 1, 0, VariableBlock::Role::determined_helper));
    Sparsity::Band band{.steps = {0, 1, 1}};
    for (State s = 0; s < a; ++s) band.add_run(std::array{s, 0, s}, b, 1);
    const auto sparsity =
        std::make_shared<const Sparsity>(std::vector{a, b, a + b - 1}, std::vector{band});
    add_sparse(graph, {sums[next], sums[next + 1], sums.back()},
               Tables::sparse(Tables::Scale::weight, sparsity, {0, 1}));
    graph.groups.back().conditional = true;
  }
  graph.clamp(sums.back(), total);
  return graph;
}

TEST_CASE("each engine gives the same answers from sparse tables") {
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    CAPTURE(seed);
    GraphRecipe recipe = varied_recipe(seed);
    recipe.most_arity = 2 + seed % 2;
    const FactorGraph graph = with_some_sparse_tables(random_graph(seed, recipe), seed);
    for (const EngineInfo& engine : engines()) {
      const bool samples = engine.family == EngineInfo::Family::sampler;
      for (const Task::Kind kind : engine.answers)
        check_twins(graph, kind, engine.defaults, samples ? 0.05 : 1e-6);
    }
  }
}

TEST_CASE("the index of runs finds the entries at a point and on a line") {
  Random random(1);
  for (int round = 0; round < 20; ++round) {
    const std::vector<State> shape(2 + round % 2, 9 + round);
    const auto sparsity = random_band(shape, kInfinity, random).sparsity;
    const reduced::RunIndex index(sparsity);
    for (int trial = 0; trial < 50; ++trial) {
      std::vector<State> x = shape;
      for (State& state : x) state = static_cast<State>(random.below(state));
      const std::size_t at = random.below(shape.size());
      std::vector<std::size_t> found(shape[at], Sparsity::kBackground);
      index.for_each_along(at, x.data(), [&](State s, std::size_t place) { found[s] += place; });
      std::vector<std::size_t> wanted;
      std::vector<std::size_t> points;
      for (x[at] = 0; x[at] < shape[at]; ++x[at]) {
        wanted.push_back(sparsity->place_of(flat_index(shape, x)));
        points.push_back(index.place(x.data()));
      }
      REQUIRE(found == wanted);
      REQUIRE(points == wanted);
    }
  }
}

TEST_CASE("messages and moves along runs are those of the whole table") {
  std::size_t with_runs = 0;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    const bool triples = seed % 7 >= 4;
    const FactorGraph chain = random_banded_graph(seed, triples, false);
    const FactorGraph ring = random_banded_graph(seed, triples, true);
    if (!answer(chain, log_z, JtOptions{})) continue;
    with_runs += reduced::reduce(chain, {}).indexes.empty() ? 0 : 1;
    CHECK(answer(chain, log_z, BpOptions{}).value().summary.exact);
    for (const Task::Kind kind : {marginals, log_z, map})
      check_twins(chain, kind, BpOptions{}, 1e-8);
    check_twins(ring, marginals, BpOptions{{.iterations = 5}}, 1e-8);
    const double least = answer(ring, map, JtOptions{}).value().energy;
    const double z = answer(ring, log_z, JtOptions{}).value().log_z;
    CHECK(answer(ring, log_z, MeanFieldOptions{{.iterations = 5}}).value().log_z <= z + 1e-8);
    const double local = answer(ring, map, IcmOptions{}).value().energy;
    const double annealed = answer(ring, map, AnnealOptions{.sweeps = 20}).value().energy;
    CHECK((local < kInfinity && annealed <= local && annealed >= least - 1e-8));
    if (triples) continue;
    const Solution bounded = answer(ring, map, TrwsOptions{.iterations = 20}).value();
    CHECK(bounded.lower_bound.value() <= least + 1e-8);
    CHECK(answer(chain, map, TrwsOptions{}).value().energy <=
          answer(chain, map, BpOptions{}).value().energy + (seed % 3 == 0 ? kInfinity : 1e-8));
  }
  CHECK(with_runs >= 15);
}

TEST_CASE("without zeros, local engines take the same steps on runs") {
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    Random random(seed);
    FactorGraph graph = random_banded_graph(2 * seed, false, false);
    graph.groups.resize(graph.variable_count());
    for (VarId v = 0; v < 5; ++v)
      add_sparse(graph, {v, (v + 1) % 5}, random_band({66, 66}, 3, random));
    check_twins(graph, log_z, MeanFieldOptions{{.iterations = 10}}, 1e-8);
    check_twins(graph, map, IcmOptions{}, 1e-8);
    check_twins(graph, map, TrwsOptions{.iterations = 10}, 1e-8);
    check_twins(graph, map, ExpansionOptions{}, 1e-8);
  }
}

TEST_CASE("the zeros of runs are propagated and solved as those of the whole table") {
  for (std::uint64_t seed = 1; seed < 15; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph =
        seed == 1 ? counted_ring(64, 30, 1) : random_banded_graph(seed, seed % 2 == 0, true);
    if (!answer(graph, map, IcmOptions{})) continue;
    const reduced::ReducedGraph sparse = reduced::reduce(graph, {});
    const reduced::ReducedGraph dense = reduced::reduce(with_dense_tables(graph, "a test", {}), {});
    const Context context;
    std::vector<State> x(graph.variable_count());
    REQUIRE(reduced::SatSolver(sparse, context).solve(x, 1e9) == Verdict::possible);
    CHECK(energy_of(graph, x) < kInfinity);
    reduced::Domains got(sparse);
    reduced::Domains wanted(dense);
    for (VarId v = 0; v < x.size(); ++v) {
      if (got.size(v) == 1) continue;
      REQUIRE((got.assign(v, x[v]) && wanted.assign(v, x[v])));
      REQUIRE(got.removals().size() == wanted.removals().size());
    }
  }
}

TEST_CASE("gibbs draws from banded tables, whole and in overlapping blocks") {
  for (const std::uint64_t seed : {1, 2, 5}) {
    CAPTURE(seed);
    FactorGraph graph = random_banded_graph(seed, seed == 5, true);
    const auto wanted = answer(graph, marginals, JtOptions{}).value().probabilities;
    // The small limit leaves no room to draw the ring whole.
    for (const std::size_t memory : {kDefaultMemory, std::size_t{1} << 21}) {
      const GibbsOptions options{.sweeps = 1500, .chains = 2, .temperatures = 1};
      const Solution got = answer(graph, marginals, options, {.memory_bytes = memory}).value();
      CHECK(largest_difference(got.probabilities, wanted) <
            (got.summary.unsettled() ? 0.25 : 0.05));
    }
  }
}

TEST_CASE("pairs of roots move under a fixed total") {
  constexpr VarId kCount = 64;
  constexpr int kSweeps = 2000;
  const FactorGraph graph = counted_ring(kCount, 20, 0.3);
  const auto wanted = answer(graph, marginals, JtOptions{}).value().probabilities;
  const reduced::ReducedGraph model = reduced::reduce(graph, {});
  const reduced::Moves moves(model, {});
  reduced::Moves::Scratch scratch;
  std::vector<State> x = reduced::feasible_near(model, {}, {});
  std::vector<double> shares(2 * kCount);
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    moves.resample(x, Random(sweep), 1, scratch, {});
    for (VarId v = 0; v < kCount; ++v) shares[2 * v + x[v]] += 1.0 / kSweeps;
  }
  CHECK(energy_of(graph, x) < kInfinity);
  CHECK(largest_difference(shares, std::span(wanted).first(2 * kCount)) < 0.08);

  // With no coupling, a state that no exchange improves is the best.
  const FactorGraph apart = counted_ring(kCount, 20, 0);
  CHECK(answer(apart, map, IcmOptions{}).value().energy ==
        Approx(answer(apart, map, JtOptions{}).value().energy));
}

TEST_CASE("a chain of 70,000 states is never written out") {
  constexpr State kStates = 70'000;
  Sparsity::Band band{.steps = {1, 1}};
  band.add_run(std::array{0, 0}, kStates, 1);
  band.add_run(std::array{0, 1}, kStates - 1, 2);
  const auto sparsity =
      std::make_shared<const Sparsity>(std::vector{kStates, kStates}, std::vector{band});
  FactorGraph graph;
  graph.add_block(3, kStates);
  for (VarId v = 0; v < 2; ++v)
    add_sparse(graph, {v, v + 1}, Tables::sparse(Tables::Scale::weight, sparsity, {0, 1, 2}));
  const Context small{.memory_bytes = 1 << 28};
  for (const Engine& engine : std::vector<Engine>{BpOptions{}, GbpOptions{}, MiniBucketOptions{},
                                                  ImportanceOptions{}, ConditioningOptions{}}) {
    CAPTURE(about(engine).name);
    CHECK(answer(graph, log_z, engine, small).value().log_z ==
          Approx(std::log(9.0 * kStates - 12)).epsilon(1e-12));
  }
  for (const Engine& engine : std::vector<Engine>{BpOptions{}, TrwsOptions{}, SearchOptions{},
                                                  AnnealOptions{.sweeps = 1}}) {
    CAPTURE(about(engine).name);
    CHECK(answer(graph, map, engine, small).value().energy == Approx(-std::log(4.0)));
  }
  const Task task{.kind = log_z};
  CHECK(contains(
      message_of<NoAnswer>([&] { solve(graph, {&task, 1}, MiniBucketOptions{.width = 1}, small); }),
      "use auto or bp"));
}

}  // namespace
}  // namespace sepset::test
