// The optimizers against enumeration.
#include <atomic>
#include <cmath>

#include "runtime/dispatch/optimizers.hpp"
#include "runtime/engines/graph_cuts/graph_cut.hpp"
#include "runtime/engines/graph_cuts/moves.hpp"
#include "runtime/engines/trws/trws.hpp"
#include "runtime/pairwise/model.hpp"
#include "runtime/support/no_answer.hpp"
#include "tests/support/brute_force.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_graphs.hpp"
#include "tests/support/random_lattices.hpp"

namespace sepset::test {
namespace {

using Reason = NoAnswer::Reason;
using Solver = Solution (*)(const FactorGraph&, const Context&);
constexpr auto kEnergy = Tables::Scale::energy;

template <auto kSolve>
Solution with_defaults(const FactorGraph& graph, const Context& context) {
  return kSolve(graph, {}, {}, context);
}
constexpr Solver kGraphCut = with_defaults<solve_graph_cut>;
constexpr Solver kExpansion = with_defaults<solve_expansion>;
constexpr Solver kSwap = with_defaults<solve_swap>;
constexpr Solver kTrws = with_defaults<solve_trws>;
constexpr Solver kMix = [](const FactorGraph& graph, const Context& context) {
  return minimize_energy(graph, 1, context);
};
constexpr std::array<Solver, 4> kPairwiseSolvers{kExpansion, kSwap, kTrws, kMix};

std::optional<Reason> refusal(Solver solve, const FactorGraph& graph, const Context& context = {}) {
  try {
    solve(graph, context);
  } catch (const NoAnswer& error) {
    return error.reason();
  }
  return std::nullopt;
}

// +inf if no state is allowed.
double minimum_of(const FactorGraph& graph) {
  const BruteForce reference(graph);
  return reference.possible() ? reference.least_energy(all_variables(graph)) : kInfinity;
}

// What every optimizer owes. Returns whether it claimed the optimum.
bool check_honest(Solver solve, const FactorGraph& graph, double minimum) {
  if (minimum == kInfinity) {
    const std::optional<Reason> reason = refusal(solve, graph);
    CHECK((reason == Reason::impossible || reason == Reason::none_found));
    return false;
  }
  const Solution found = solve(graph, {});
  REQUIRE(found.states.size() == graph.variable_count());
  CHECK(found.energy < kInfinity);
  CHECK(found.energy == energy_of(graph, found.states));
  CHECK(found.lower_bound.value_or(minimum) <= minimum + 1e-9);
  if (found.summary.exact) CHECK(found.energy == Approx(minimum).epsilon(0).margin(1e-9));
  return found.summary.exact;
}

// Submodular pairs, some repeated, some hard, and some inside a wider term with an observed end.
FactorGraph random_submodular(std::uint64_t seed) {
  constexpr VarId kFreeVariables = 9;
  Random random(seed);
  const double hard = seed % 2 == 0 ? 0 : 0.15;
  const auto draw = [&](double value) { return random.uniform() < hard ? kInfinity : value; };
  FactorGraph graph;
  graph.add_block(kFreeVariables, 2);
  const VarId seen = graph.add_block(1, 3);
  graph.clamp(seen, 1);
  if (seed % 3 == 0) graph.clamp(random.below(kFreeVariables), 1);
  for (VarId v = 0; v < kFreeVariables; ++v) {
    Buffer<double> unary(2, 0);
    unary[random.below(2)] = draw(3 * random.uniform());
    graph.add_factor(std::array{v}, kEnergy, unary);
  }
  for (int edge = 0; edge < 16; ++edge) {
    const VarId a = random.below(kFreeVariables);
    const VarId b = (a + 1 + random.below(kFreeVariables - 1)) % kFreeVariables;
    const double e00 = random.uniform();
    const double e11 = random.uniform();
    const double e01 = 2 * random.uniform() - 0.5;
    const Buffer<double> pair{e00, draw(e01), draw(e00 + e11 - e01 + random.uniform()), e11};
    if (edge % 4 != 0) {
      graph.add_factor(std::array{a, b}, kEnergy, pair);
      continue;
    }
    Buffer<double> wide(12, 0);
    for (std::size_t e = 0; e < 4; ++e) wide[e / 2 * 6 + 2 + e % 2] = pair[e];
    graph.add_factor(std::array{a, seen, b}, kEnergy, wide);
  }
  return graph;
}

// The least energy when each variable keeps its state or takes other(state).
template <class Other>
double best_move(const FactorGraph& graph, const std::vector<State>& states, Other other) {
  double least = kInfinity;
  for (unsigned movers = 0; movers < 1U << states.size(); ++movers) {
    std::vector<State> moved = states;
    for (std::size_t v = 0; v < states.size(); ++v) {
      if ((movers >> v & 1) != 0) moved[v] = other(states[v]);
    }
    least = std::min(least, energy_of(graph, moved));
  }
  return least;
}

FactorGraph frustrated_triangle() {
  FactorGraph graph;
  graph.add_block(3, 2);
  for (VarId v = 0; v < 3; ++v) graph.add_factor(std::array{v, (v + 1) % 3}, kEnergy, {1, 0, 0, 1});
  return graph;
}

}  // namespace

TEST_CASE("a cut is the minimum of any submodular model, or proves that there is none") {
  int impossible = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph = random_submodular(seed);
    const double minimum = minimum_of(graph);
    if (minimum == kInfinity) {
      ++impossible;
      CHECK(refusal(kGraphCut, graph) == Reason::impossible);
      continue;
    }
    for (const Solver solve : {kGraphCut, kExpansion, kSwap, kMix}) {
      CHECK(check_honest(solve, graph, minimum));
    }
    CHECK(choose_minimizer(graph, 1, {}) == "graph_cut");
  }
  CHECK(impossible > 0);
}

TEST_CASE("optimizers are honest on random pairwise graphs") {
  int proven = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    GraphRecipe recipe = varied_recipe(seed);
    recipe.most_arity = 2;
    const FactorGraph graph = random_graph(seed, recipe);
    const double minimum = minimum_of(graph);
    for (const Solver solve : kPairwiseSolvers)
      proven += check_honest(solve, graph, minimum) ? 1 : 0;
  }
  CHECK(proven > 250);
}

TEST_CASE("optimizers are honest on small lattices") {
  for (std::uint64_t seed = 0; seed < 120; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph = random_lattice(random_recipe(seed, 3, 3, 3), seed);
    const double minimum = minimum_of(graph);
    for (const Solver solve : kPairwiseSolvers) check_honest(solve, graph, minimum);
    if (suits_graph_cut(graph, {})) CHECK(check_honest(kGraphCut, graph, minimum));
  }
}

TEST_CASE("trws solves forests") {
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph = random_graph(seed, {.most_arity = 2, .forest = true});
    const Solution found = solve_trws(graph, {}, {.iterations = 200}, {});
    CHECK(found.summary.exact);
    CHECK(found.energy == Approx(minimum_of(graph)).margin(1e-9));
  }
}

TEST_CASE("no move improves on the result of expansion or swap") {
  using Form = LatticeRecipe::Form;
  constexpr State kLabels = 4;
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    LatticeRecipe recipe{.grid = {3, 3, seed % 2 == 0 ? 4 : 8, seed % 3 == 0},
                         .labels = kLabels,
                         .form = seed % 4 < 2 ? Form::metric : Form::truncated_linear,
                         .weights = LatticeRecipe::Weights::positive,
                         .coupling = 1,
                         .pinned = 0.1,
                         .forbidden = 0.1};
    FactorGraph graph = random_lattice(recipe, seed);
    if (seed % 5 < 2) graph.blocks[0].cols = 0;  // the general path
    const Solution expanded = solve_expansion(graph, {}, {}, {});
    const Solution swapped = solve_swap(graph, {}, {}, {});
    for (State a = 0; a < kLabels; ++a) {
      CHECK(best_move(graph, expanded.states, [&](State) { return a; }) >= expanded.energy - 1e-9);
      for (State b = 0; b < a; ++b) {
        const auto other = [&](State own) { return own == a ? b : own == b ? a : own; };
        CHECK(best_move(graph, swapped.states, other) >= swapped.energy - 1e-9);
      }
    }
  }
}

TEST_CASE("where moves are not cuts, at least no single change improves on their result") {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph =
        random_graph(seed, {.variables = 12, .most_states = 4, .most_arity = 2, .strength = 3});
    const std::vector<State> cardinalities = graph.cardinalities();
    for (const Solver solve : {kExpansion, kSwap}) {
      const Solution found = solve(graph, {});
      for (VarId v = 0; v < graph.variable_count(); ++v) {
        std::vector<State> states = found.states;
        for (states[v] = 0; states[v] < cardinalities[v]; ++states[v]) {
          CHECK(energy_of(graph, states) >= found.energy - 1e-9);
        }
      }
    }
  }
}

TEST_CASE("trws refuses wider terms by name, and minimize_energy takes them") {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph = random_graph(seed, varied_recipe(seed));
    check_honest(kMix, graph, minimum_of(graph));
  }
  FactorGraph graph;
  graph.add_block(3, 2);
  graph.add_factor(std::array<VarId, 3>{0, 1, 2}, kEnergy, {1, 2, 3, 4, 5, 0, 7, 8});
  CHECK(refusal(kTrws, graph) == Reason::unsupported);
  CHECK(contains(message_of<NoAnswer>([&] { kTrws(graph, {}); }), "anneal"));
  CHECK(minimize_energy(graph, 1, {}).states == std::vector<State>{1, 0, 1});
}

TEST_CASE("graph_cut refuses what is not a cut, and judges repeated pairs by their sum") {
  FactorGraph graph = frustrated_triangle();
  CHECK(contains(message_of<NoAnswer>([&] { solve_graph_cut(graph, {}, {}, {}); }), "submodular"));
  for (VarId v = 0; v < 3; ++v) graph.add_factor(std::array{(v + 1) % 3, v}, kEnergy, {0, 2, 2, 0});
  CHECK(solve_graph_cut(graph, {}, {}, {}).energy == 3);
  graph.add_block(1, 3);
  CHECK(contains(message_of<NoAnswer>([&] { solve_graph_cut(graph, {}, {}, {}); }), "two states"));
}

TEST_CASE("trws runs the iterations asked for while there is a gap") {
  const Solution found = solve_trws(frustrated_triangle(), {}, {.iterations = 37}, {});
  CHECK(found.summary.iterations == 37U);
  CHECK_FALSE(found.summary.exact);
  CHECK(found.lower_bound == Approx(0).margin(1e-9));
}

TEST_CASE("huge penalties do not spoil the bound") {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    FactorGraph graph = random_graph(seed, {.least_states = 2, .most_states = 2, .most_arity = 2});
    for (VarId v = 0; v < 6; v += 2) {
      graph.add_factor(std::array{v, v + 1}, kEnergy, {0, 1e18, 1e18, 0});
      graph.add_factor(std::array{v}, kEnergy, {v == 2 ? 1e17 : 0, 0});
    }
    for (const Solver solve : kPairwiseSolvers) check_honest(solve, graph, minimum_of(graph));
  }
}

TEST_CASE("a huge energy does not pass a gap off as rounding") {
  pairwise::Incumbent best;
  best.energy = 1e13 + 1;
  best.bound = 1e13;
  CHECK_FALSE(best.optimal());
  best.bound = best.energy;
  CHECK(best.optimal());
}

TEST_CASE("a huge reward changes nothing that a large one does not") {
  for (std::uint64_t seed = 0; seed < 48; ++seed) {
    CAPTURE(seed);
    const State labels = 2 + seed % 2;
    const auto rewarded = [&](double reward) {
      FactorGraph graph = random_lattice({.grid = {3, 3}, .labels = labels, .coupling = 1}, seed);
      if (seed % 8 < 2) graph.blocks[0].cols = 0;  // the general path
      Buffer<double> unary(labels, -reward);
      unary[0] = 0;
      graph.add_factor(std::array<VarId, 1>{4}, kEnergy, unary);
      Buffer<double> same(labels * labels, 0);
      for (State k = 0; k < labels; ++k) same[k * (labels + 1)] = 1;
      const double other = seed % 3 == 0 ? -reward : seed % 3 == 1 ? reward : 0;
      graph.groups.push_back({2,
                              {IndexColumn::affine(0, 6), IndexColumn::affine(1, 6)},
                              {labels, labels},
                              Tables::scaled(same, {-reward, other})});
      return graph;
    };
    const FactorGraph plain = rewarded(100);
    const double minimum = minimum_of(plain);
    for (const Solver solve : kPairwiseSolvers) {
      const Solution found = solve(rewarded(1e16), {});
      if (found.summary.exact || solve == kMix) {
        CHECK(energy_of(plain, found.states) == Approx(minimum).margin(1e-9));
      }
      if (solve == kMix) CHECK(found.summary.exact == solve(plain, {}).summary.exact);
    }
  }
}

TEST_CASE("a cut is exact at any scale, but not where huge terms swamp the rest") {
  FactorGraph graph = random_lattice({.grid = {5, 5}}, 1);
  FactorGraph scaled = graph;
  for (FactorGroup& group : scaled.groups) {
    Buffer<double> values = *group.tables.values;
    for (double& value : values) value *= 1e20;
    group.tables.values = share(std::move(values));
  }
  CHECK(solve_graph_cut(scaled, {}, {}, {}).summary.exact);
  graph.add_factor(std::array<VarId, 1>{7}, kEnergy, {0, -1e16});
  graph.add_factor(std::array<VarId, 1>{7}, kEnergy, {-1e16, 0});
  const Solution found = solve_graph_cut(graph, {}, {}, {});
  CHECK_FALSE(found.summary.exact);
  CHECK(found.lower_bound < found.energy);
}

TEST_CASE("a few wide terms leave a true bound, and often a proof") {
  int proven = 0;
  int mended = 0;
  for (std::uint64_t seed = 0; seed < 90; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const State labels = seed % 3 == 0 ? 3 : 2;
    FactorGraph graph = random_lattice({.grid = {3, 3}, .labels = labels, .pinned = 0.05}, seed);
    const VarId extra = graph.add_block(1, labels);
    Buffer<double> prior(labels, 0);
    prior[0] = random.uniform();
    graph.add_factor(std::array{extra}, kEnergy, prior);
    for (const std::array<VarId, 3>& scope : {std::array<VarId, 3>{0, 4, 8}, {1, 5, extra}}) {
      Buffer<double> table(labels * labels * labels);
      const double cost = seed % 2 == 0 ? 0.7 : kInfinity;
      for (double& energy : table) energy = random.below(4) == 0 ? cost : -1;
      graph.add_factor(scope, kEnergy, table);
    }
    const double minimum = minimum_of(graph);
    proven += check_honest(kMix, graph, minimum) ? 1 : 0;
    if (minimum == kInfinity) continue;
    const Solution found = minimize_energy(graph, 1, {});
    mended += found.summary.engine.ends_with("+search") ? 1 : 0;
    CHECK(found.energy == Approx(minimum).margin(1e-9));
  }
  CHECK((proven > 20 && mended > 10));
}

TEST_CASE("a huge penalty on a row or column does not blur the rest of the table") {
  constexpr double kHuge = 1e18;
  for (const Buffer<double>& table : {Buffer<double>{kHuge, kHuge, 2, 1},
                                      {kHuge, 2, kHuge, 1},
                                      {2, 1, kHuge, kHuge},
                                      {2, kHuge, 1, kHuge}}) {
    FactorGraph graph;
    graph.add_block(2, 2);
    graph.add_factor(std::array<VarId, 2>{0, 1}, kEnergy, table);
    CHECK(solve_graph_cut(graph, {}, {}, {}).energy == 1);
  }
}

TEST_CASE("a model with nothing free has its one state") {
  FactorGraph graph = frustrated_triangle();
  for (VarId v = 0; v < 3; ++v) graph.clamp(v, 1);
  for (const Solver solve : kPairwiseSolvers) CHECK(check_honest(solve, graph, 3));
}

TEST_CASE("optimizers keep to the limits") {
  const std::atomic<bool> interrupted = true;
  for (const State labels : {2, 5}) {
    const FactorGraph graph = random_lattice({.grid = {40, 40}, .labels = labels}, 1);
    for (const Solver solve : kPairwiseSolvers) {
      const Solution found = solve(graph, {.interrupted = &interrupted});
      CHECK(found.summary.stopped);
      CHECK_FALSE(found.summary.exact);
      CHECK(found.energy < kInfinity);
      CHECK(refusal(solve, graph, {.memory_bytes = 1000}) == Reason::too_large);
    }
  }
}

}  // namespace sepset::test
