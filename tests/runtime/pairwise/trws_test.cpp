// The vectorized passes of TRW-S against the scalar ones, and what `auto` adds to them.
#include "runtime/engines/trws/trws.hpp"

#include <cmath>

#include "runtime/dispatch/optimizers.hpp"
#include "runtime/engines/graph_cuts/graph_cut.hpp"
#include "runtime/engines/trws/pack_kernel.hpp"
#include "runtime/support/random.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_lattices.hpp"
#include "tests/support/simd_targets.hpp"

namespace sepset::pairwise {
namespace {

using test::for_each_simd_target;
using test::LatticeRecipe;

FactorGraph lattice_from(const LatticeRecipe& recipe, std::uint64_t seed) {
  FactorGraph graph = test::random_lattice(recipe, seed);
  if (recipe.grid.volume()) graph.blocks[0].slices = recipe.grid.slices;
  return graph;
}

Grid volume_of(std::uint32_t slices, std::uint32_t height, std::uint32_t cols, int connect,
               bool wrap) {
  return {
      .rows = slices * height, .cols = cols, .connect = connect, .wrap = wrap, .slices = slices};
}

// Stripes of equal and unequal width along each axis, spare lanes, axes too short to wrap, and
// enough layers for several slabs.
std::vector<Grid> lockstep_grids() {
  return {{16, 16, 4, true},
          {17, 37, 8, true},
          {67, 19, 4, true},
          {131, 140, 4, true},
          {129, 130, 8, true},
          volume_of(3, 4, 33, 6, false),
          volume_of(19, 5, 2, 18, true),
          volume_of(4, 21, 3, 26, true),
          volume_of(9, 10, 17, 26, false),
          volume_of(8, 9, 35, 18, true),
          volume_of(49, 8, 50, 6, true)};
}

FactorGraph in_whole_numbers(FactorGraph graph, double scale) {
  for (FactorGroup& group : graph.groups) {
    Buffer<double> values = *group.tables.values;
    for (double& value : values) value = std::round(value * scale);
    group.tables.values = share(std::move(values));
  }
  return graph;
}

struct Outcome {
  double bound = -kInfinity;
  Labels labels;

  bool operator==(const Outcome&) const = default;
};

Outcome after(std::size_t iterations, MessagePasses& passes, const Model& model) {
  Outcome outcome{.labels = Labels(node_count(model))};
  for (std::size_t i = 0; i < iterations; ++i)
    outcome.bound = passes.iterate({.labels = outcome.labels}).value();
  return outcome;
}

// Plain iterations, then momentum, sharpening, and the return from it.
Outcome steered(const Model& model, int threads) {
  const Context context{.threads = threads};
  Trws trws(model, context);
  Incumbent best;
  trws.advance(best, 1);
  REQUIRE(trws.accelerate());
  trws.raise_bound(best, 4);
  trws.sharpen(best, 2);
  trws.raise_bound(best, 1);
  return {best.bound, best.labels};
}

void check_alike_everywhere(const Model& model) {
  const Outcome first = steered(model, 1);
  for_each_simd_target([&](const char* target) {
    CAPTURE(target);
    CHECK((steered(model, 2) == first));
  });
}

void check_against_scalar(const FactorGraph& graph) {
  const Context context;
  const Model model = pairwise_model(graph, context).value();
  const std::unique_ptr<MessagePasses> passes = grid_passes(*lattice_of(model), context);
  REQUIRE(passes != nullptr);
  const Outcome fast = after(40, *passes, model);
  const Outcome plain = after(40, *scalar_passes(model, context), model);
  const double fast_energy = energy(model, fast.labels, context);
  const double plain_energy = energy(model, plain.labels, context);
  CHECK(fast.bound <= std::min(fast_energy, plain_energy));
  // They visit the sites in different orders.
  const double margin = 0.002 * estimate_scale(model, plain.labels).excess;
  CHECK(fast.bound == Approx(plain.bound).margin(margin));
  CHECK(fast_energy - plain_energy <= 0.5 * (plain_energy - plain.bound) + margin);
  check_alike_everywhere(model);
}

// One send of the kernel, whose share is then the whole belief.
template <class Int>
void check_quadratic_message(State labels, State reach, int steepest, Random& random) {
  std::vector<Lanes<Int>> sites(kUnary + labels);
  std::vector<Lanes<Int>> fields(kMessage + labels);
  std::vector<Lanes<Int>> scratch(pack_scratch(labels));
  for (std::size_t lane = 0; lane < kLanes; ++lane) {
    const int slope = lane == 0 ? 0 : 1 + static_cast<int>(random.below(steepest));
    const int cap = slope * (reach * reach + static_cast<int>(random.below(2 * reach + 2)));
    fields[kSlope].lane[lane] = static_cast<Int>(slope);
    fields[kCap].lane[lane] = static_cast<Int>(cap);
    // From nearly all labels below the cap to nearly none, and a bowl.
    for (State k = 0; k < labels; ++k) {
      const int noise = static_cast<int>(random.below((cap >> lane % 8) + 1));
      const int bowl = std::min(slope * (k - labels / 3) * (k - labels / 3) / 2, cap);
      const bool out = lane >= 8 && random.below(lane * lane / 16) > 0;
      sites[kUnary + k].lane[lane] = static_cast<Int>(out ? 2 * cap : noise + (lane % 2) * bowl);
    }
  }
  std::vector<Lanes<Int>> wanted = fields;
  for (std::size_t lane = 1; lane < kLanes; ++lane) {
    std::int64_t low = sites[kUnary].lane[lane];
    for (State a = 0; a < labels; ++a)
      low = std::min<std::int64_t>(low, sites[kUnary + a].lane[lane]);
    for (State b = 0; b < labels; ++b) {
      std::int64_t least = fields[kCap].lane[lane];
      for (State a = 0; a < labels; ++a) {
        const std::int64_t edge = std::int64_t{fields[kSlope].lane[lane]} * (a - b) * (a - b);
        least = std::min(least, sites[kUnary + a].lane[lane] - low + edge);
      }
      wanted[kMessage + b].lane[lane] = static_cast<Int>(least);
    }
  }
  for_each_simd_target([&](const char* target) {
    CAPTURE(target, labels, reach);
    std::vector<Lanes<Int>> sent = fields;
    const EdgeShape shape{EdgeShape::Kind::quadratic, reach};
    const typename PackVisit<Int>::Edge edge{sent.data(), &shape};
    pack_kernel<Int>()({.sites = sites.data(),
                        .edges = {&edge, 1},
                        .sends = 1,
                        .boost = kWhole,
                        .labels = labels,
                        .scratch = scratch.data()});
    CHECK(std::ranges::equal(sent, wanted, {}, &Lanes<Int>::lane, &Lanes<Int>::lane));
  });
}

}  // namespace

TEST_CASE("trws on wrapped grids and volumes follows the scalar passes, on every target") {
  std::uint64_t seed = 0;
  for (const Grid& grid : lockstep_grids()) {
    for (int round = 0; round < (grid.sites() < 5000 ? 4 : 1); ++round, ++seed) {
      CAPTURE(seed, grid.rows, grid.cols, grid.connect);
      const auto form = static_cast<LatticeRecipe::Form>(seed % 7);
      LatticeRecipe recipe{.grid = grid,
                           .labels = 3 + static_cast<State>(seed % 4),
                           .form = form,
                           .coupling = 3.0 / grid.connect,
                           .pinned = seed % 2 == 0 ? 0 : 0.05,
                           .forbidden = seed % 3 == 0 ? 0.1 : 0};
      if (form < LatticeRecipe::Form::metric && seed % 3 != 1)
        recipe.weights = LatticeRecipe::Weights::positive;
      check_against_scalar(lattice_from(recipe, seed));
    }
  }
}

TEST_CASE("on wrapped grids and volumes the bound in whole numbers meets the minimum cut") {
  for (const Grid& grid : lockstep_grids()) {
    CAPTURE(grid.rows, grid.cols, grid.connect);
    const FactorGraph graph = in_whole_numbers(
        lattice_from({.grid = grid, .coupling = 0.15, .field = grid.connect / 8.0}, 1), 10);
    const Model model = pairwise_model(graph, {}).value();
    check_alike_everywhere(model);
    const Solution found = solve_trws(graph, {}, {.iterations = 500}, {});
    const double minimum = solve_graph_cut(graph, {}, {}, {}).energy;
    CHECK(found.lower_bound.value() <= minimum);
    // In a large grid, the quanta that messages cannot split add up.
    CHECK(minimum - found.lower_bound.value() <= 1e-4 * static_cast<double>(grid.sites()));
    CHECK(found.energy == Approx(minimum).epsilon(1e-3));
  }
}

TEST_CASE("quadratic messages are exact, by a band or by an envelope") {
  Random random(1);
  for (const State reach : {2, 30, 60, 90, 170, 299})
    check_quadratic_message<std::int32_t>(300, reach, 500, random);
  for (const State reach : {5, 26, 55}) check_quadratic_message<std::int16_t>(70, reach, 1, random);
}

TEST_CASE("wide quadratic terms give the same on every target, though their slopes are rounded") {
  for (const auto form :
       {LatticeRecipe::Form::quadratic, LatticeRecipe::Form::truncated_quadratic}) {
    const LatticeRecipe recipe{
        .grid = {16, 17}, .labels = 120, .form = form, .weights = LatticeRecipe::Weights::positive};
    check_against_scalar(lattice_from(recipe, 2));
  }
}

TEST_CASE("momentum raises the bound sooner, and never past the minimum") {
  for (const Grid& grid : {Grid{60, 70}, Grid{60, 70, 8}, Grid{60, 70, 4, true}}) {
    CAPTURE(grid.connect, grid.wrap);
    const FactorGraph graph = lattice_from({.grid = grid, .coupling = 2.6 / grid.connect}, 4);
    const Context context;
    const Model model = pairwise_model(graph, context).value();
    Trws plain(model, context);
    Trws fast(model, context);
    REQUIRE(fast.accelerate());
    Incumbent slower;
    Incumbent sooner;
    plain.raise_bound(slower, 16);
    fast.raise_bound(sooner, 16);
    CHECK(sooner.bound > slower.bound);
    fast.raise_bound(sooner, 400);
    const double minimum = minimum_cut(model, context).energy;
    CHECK(sooner.bound <= minimum);
    CHECK(sooner.bound == Approx(minimum).epsilon(1e-5));
  }
}

TEST_CASE("sharpening improves the labels, and leaves the bound and the messages as they were") {
  const FactorGraph graph = lattice_from({.grid = {50, 60}, .labels = 6, .coupling = 0.8}, 5);
  const Context context;
  const Model model = pairwise_model(graph, context).value();
  Trws trws(model, context);
  REQUIRE(trws.accelerate());
  Incumbent best;
  while (trws.iterations() < 10) trws.advance(best, 10);
  const Incumbent before = best;
  trws.sharpen(best, 12);
  CHECK(best.bound == before.bound);
  CHECK(best.energy - best.bound < 0.7 * (before.energy - before.bound));

  Trws unsharpened(model, context);
  REQUIRE(unsharpened.accelerate());
  Incumbent other;
  unsharpened.raise_bound(other, 11);
  trws.raise_bound(best, 1);
  CHECK(best.bound == other.bound);
}

TEST_CASE("auto answers a large grid alike on any threads, and without room for momentum") {
  const FactorGraph graph = lattice_from({.grid = {200, 210}, .labels = 32, .coupling = 0.2}, 6);
  const Solution found = minimize_energy(graph, 1, {.threads = 1});
  CHECK(found.energy == Approx(found.lower_bound.value()).epsilon(5e-3));
  CHECK(minimize_energy(graph, 1, {.threads = 2}).states == found.states);

  const Context tight{.memory_bytes = std::size_t{22} << 20};
  const Model model = pairwise_model(graph, {}).value();
  CHECK_FALSE(Trws(model, tight).accelerate());
  const Solution plain = minimize_energy(graph, 1, tight);
  CHECK(plain.lower_bound <= found.energy);
  CHECK(found.lower_bound <= plain.energy);
}

TEST_CASE("trws and auto are never worse than their start") {
  for (const Grid& grid : {Grid{8, 9}, Grid{110, 120}}) {
    CAPTURE(grid.rows);
    FactorGraph graph = lattice_from({.grid = grid, .labels = 5, .coupling = 1}, 7);
    const Solution good = solve_trws(graph, {}, {.iterations = 100}, {});
    const Solution brief = solve_trws(graph, {}, {.iterations = 1}, {});
    const Context late{.deadline = Context::Clock::now()};
    const Solution hurried = minimize_energy(graph, 1, late);
    REQUIRE(brief.energy > good.energy);
    REQUIRE(hurried.energy > good.energy);

    graph.start = share(Buffer<State>(good.states.begin(), good.states.end()));
    CHECK(solve_trws(graph, {}, {.iterations = 1}, {}).states == good.states);
    CHECK(minimize_energy(graph, 1, late).energy <= good.energy);
    graph.start = share(Buffer<State>(grid.sites(), 0));
    CHECK(solve_trws(graph, {}, {.iterations = 100}, {}).energy == good.energy);
  }
}

}  // namespace sepset::pairwise
