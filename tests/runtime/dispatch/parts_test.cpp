#include "runtime/dispatch/parts.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/dispatch/feasibility.hpp"
#include "runtime/dispatch/plan.hpp"
#include "runtime/dispatch/solve.hpp"
#include "runtime/engines/exact/exact.hpp"
#include "tests/support/brute_force.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_graphs.hpp"

namespace sepset::test {
namespace {

using Kind = Task::Kind;

constexpr Context::Clock::time_point kLongAgo{};
const Context kTight{.memory_bytes = std::size_t{4} << 20};
constexpr AutoOptions kBrief{.effort = 0.02};

Solution solve_one(const FactorGraph& graph, const Task& task, const Context& context = kTight) {
  return solve(graph, {&task, 1}, kBrief, context).front();
}

PlanSummary planned(const FactorGraph& graph, const Task& task) {
  return Plan(graph, {&task, 1}, kTight, kBrief).describe();
}

FactorGraph side_by_side(FactorGraph graph, const FactorGraph& other) {
  const VarId shift = graph.variable_count();
  for (const VariableBlock& block : other.blocks) {
    graph.add_block(block.range.count, block.cardinality, block.cols, block.role);
  }
  for (FactorGroup group : other.groups) {
    for (IndexColumn& column : group.scope) column.first += shift;
    graph.groups.push_back(group);
  }
  for (VarId v = 0; v < other.clamped.size(); ++v) graph.clamp(shift + v, other.clamped[v]);
  graph.constant_energy += other.constant_energy;
  return graph;
}

FactorGraph square_grid(std::uint32_t side, Buffer<double> energies, int connect = 4) {
  const Grid grid{side, side, connect};
  FactorGraph graph;
  graph.add_block(side * side, 2, side);
  graph.groups.push_back({grid.edges(),
                          {IndexColumn::edge_end(0, grid, 0), IndexColumn::edge_end(0, grid, 1)},
                          {2, 2},
                          Tables::shared(Tables::Scale::energy, std::move(energies))});
  return graph;
}

// Too wide for kTight, and no cut.
FactorGraph frustrated_grid() { return square_grid(24, {0.1, 0, 0, 0.15}, 8); }

// Every other variable, backwards.
VarRanges some_targets(const FactorGraph& graph, std::uint64_t seed) {
  VarRanges targets;
  for (VarId v = graph.variable_count(); v-- > 0;) {
    if ((v + seed) % 2 == 0) targets.push_back({v, 1});
  }
  return targets;
}

// By jt throughout. Refusing some pieces makes them take the way of those that are too large.
Solution solve_pieces(const Parts& parts, std::uint64_t seed) {
  if (decide_feasibility(parts.unneeded(), kInfinity, {}) != Verdict::possible) {
    throw NoAnswer::impossible();
  }
  std::vector<PieceSolution> solved;
  const auto answer = [&](const Piece& piece) {
    solved.push_back({piece.targets, solve_jt(piece.graph(), {&piece.task, 1}, {}, {}).front()});
  };
  Random random(seed);
  const auto sometimes = [&](const Piece& piece, bool) {
    if (random.uniform() < 0.5) return false;
    answer(piece);
    return true;
  };
  parts.assign(sometimes, answer, kTight);
  return parts.combine(solved);
}

void require_right(const Task& task, const Solution& got, const BruteForce& truth) {
  if (task.kind == Kind::marginals) {
    REQUIRE(largest_difference(got.probabilities, truth.marginals(task.targets)) < 1e-10);
  } else if (task.kind == Kind::joint) {
    REQUIRE(largest_difference(got.probabilities, truth.joint(task.targets)) < 1e-10);
  } else if (task.kind == Kind::log_z) {
    REQUIRE(got.log_z == Approx(truth.log_z()).margin(1e-10));
  } else if (task.kind == Kind::map) {
    REQUIRE(got.energy == Approx(truth.least_energy(task.targets)).margin(1e-10));
    REQUIRE(got.energy == Approx(truth.energy(task.targets, got.states)).margin(1e-10));
  } else {
    const std::vector<double> wanted = truth.joint(task.targets);
    const std::size_t width = count_variables(task.targets);
    REQUIRE(got.states.size() == task.count * width);
    // The mean probability of a draw tells independent parts from parts on one stream.
    double mean = 0;
    for (std::size_t row = 0; row < task.count; ++row) {
      const double energy = truth.energy(task.targets, {&got.states[row * width], width});
      REQUIRE(energy < kInfinity);
      mean += std::exp(-energy - truth.log_z()) / static_cast<double>(task.count);
    }
    double squares = 0;
    for (const double p : wanted) squares += p * p;
    REQUIRE(std::abs(mean - squares) < 0.1);
  }
}

TEST_CASE("the answers of the parts combine to that of the whole") {
  int split = 0;
  int impossible = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    GraphRecipe recipe = varied_recipe(seed);
    recipe.variables = 4;
    const FactorGraph graph =
        side_by_side(random_graph(seed, recipe), random_graph(seed + 1000, recipe));
    const BruteForce truth(graph);
    for (const Kind kind : {Kind::marginals, Kind::joint, Kind::log_z, Kind::map, Kind::sample}) {
      CAPTURE(seed, kind);
      const Task task{kind, kind == Kind::log_z ? VarRanges() : some_targets(graph, seed),
                      kind == Kind::sample ? 200U : 1U};
      try {
        const std::optional<Parts> parts = Parts::of(graph, task);
        if (!parts) continue;
        const Solution got = solve_pieces(*parts, seed);
        REQUIRE(truth.possible());
        require_right(task, got, truth);
        ++split;
      } catch (const NoAnswer&) {
        REQUIRE_FALSE(truth.possible());
        ++impossible;
      }
    }
  }
  CHECK((split > 500 && impossible > 10));
}

TEST_CASE("like parts are not drawn alike") {
  FactorGraph graph;
  graph.add_block(2, 2);
  const Task task{Kind::sample, all_variables(graph), 400};
  const std::vector<State> rows = solve_pieces(Parts::of(graph, task).value(), 1).states;
  int equal = 0;
  for (std::size_t i = 0; i < rows.size(); i += 2) equal += rows[i] == rows[i + 1] ? 1 : 0;
  CHECK(std::abs(equal - 200) < 50);
}

TEST_CASE("a small part stays exact beside a grid, and the answer is called approximate") {
  const FactorGraph grid = frustrated_grid();
  const Solution grid_z = solve_one(grid, {Kind::log_z});
  const Solution grid_map = solve_one(grid, {Kind::map, all_variables(grid)});
  REQUIRE_FALSE((grid_z.summary.exact || grid_map.summary.exact));
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    CAPTURE(seed);
    const FactorGraph small = random_graph(seed, {.least_states = 2, .clamps = 0.2, .strength = 3});
    const BruteForce truth(small);
    const FactorGraph graph = side_by_side(small, grid);
    const auto ask = [&](const Task& task) {
      const Solution got = solve_one(graph, task);
      CHECK_FALSE(got.summary.exact);
      CHECK(got.summary.engine.starts_with(planned(graph, task).engine));
      return got;
    };
    const VarRanges own = all_variables(small);
    const std::vector<double> marginals = truth.marginals(own);
    const Solution all = ask({Kind::marginals, all_variables(graph)});
    CHECK(largest_difference({all.probabilities.data(), marginals.size()}, marginals) < 1e-10);
    const Solution z = ask({Kind::log_z});
    CHECK(z.log_z == Approx(truth.log_z() + grid_z.log_z).margin(1e-9));
    CHECK(z.upper_bound.value() == Approx(truth.log_z() + grid_z.upper_bound.value()).margin(1e-9));
    CHECK(z.summary.standard_error == grid_z.summary.standard_error);

    const Solution summed = ask({Kind::map, own});
    CHECK(truth.energy(own, summed.states) == Approx(truth.least_energy(own)).margin(1e-10));
    CHECK(summed.energy == Approx(truth.least_energy(own) - grid_z.log_z).margin(1e-9));
    CHECK_FALSE(summed.lower_bound);
    if (seed > 0) continue;
    const Solution best = ask({Kind::map, all_variables(graph)});
    CHECK(best.energy == Approx(energy_of(graph, best.states)).margin(1e-9));
    CHECK(best.energy == Approx(truth.least_energy(own) + grid_map.energy).margin(1e-9));
    CHECK(best.lower_bound.value() ==
          Approx(truth.least_energy(own) + grid_map.lower_bound.value()).margin(1e-9));
  }
}

TEST_CASE("a grid with zeros only has to be possible") {
  const FactorGraph small = random_graph(3, {.least_states = 2});
  const Task task{Kind::marginals, all_variables(small)};
  const Solution got = solve_one(side_by_side(small, square_grid(24, {0, 0, 0, kInfinity})), task);
  CHECK(got.summary.exact);
  require_right(task, got, BruteForce(small));
  // Diagonal neighbours make triangles, which two colours cannot colour.
  const FactorGraph odd = side_by_side(small, square_grid(24, {kInfinity, 0, 0, kInfinity}, 8));
  CHECK(contains(message_of<NoAnswer>([&] { solve_one(odd, task); }), "probability 0"));
}

// `auto` takes `engine` for the task, and its answer is that of the junction tree.
void check_rival(const FactorGraph& graph, Kind kind, std::string_view engine) {
  const Task task{kind, all_variables(graph)};
  const Solution got = solve(graph, {&task, 1}, AutoOptions{}, {}).front();
  const Solution wanted = solve_jt(graph, {&task, 1}, {}, {}).front();
  CHECK((got.summary.exact && got.summary.engine == engine));
  if (kind == Kind::map) CHECK(got.energy == Approx(wanted.energy));
  if (kind == Kind::log_z) CHECK(got.log_z == Approx(wanted.log_z));
  CHECK(largest_difference(got.probabilities, wanted.probabilities) < 1e-12);
}

FactorGraph chain_of(VarId length, State labels, FunctionRef<double(State, State)> energy) {
  Buffer<double> table;
  for (State e = 0; e < labels * labels; ++e) table.push_back(energy(e / labels, e % labels));
  FactorGraph graph;
  graph.add_block(length, labels);
  graph.groups.push_back({length - 1,
                          {IndexColumn::affine(0, 1), IndexColumn::affine(1, 1)},
                          {labels, labels},
                          Tables::shared(Tables::Scale::energy, std::move(table))});
  graph.clamp(0, 1);
  graph.clamp(length / 2, labels - 1);
  return graph;
}

TEST_CASE("auto takes the exact engine with the lower price") {
  check_rival(square_grid(5, {0, 1, 1, 0.1}), Kind::map, "jt");
  check_rival(square_grid(15, {0, 1, 1, 0.1}), Kind::map, "graph_cut");
  check_rival(chain_of(5000, 2, [](State a, State b) { return std::abs(a - b); }), Kind::map, "bp");
  const FactorGraph linear = chain_of(300, 200, [](State a, State b) { return std::abs(a - b); });
  const FactorGraph general = chain_of(300, 200, [](State a, State b) { return a * b % 7; });
  for (const Kind kind : {Kind::marginals, Kind::log_z, Kind::map}) {
    check_rival(linear, kind, "bp");
    check_rival(general, kind, "jt");
  }
}

TEST_CASE("a sum over hard constraints is searched before a costly elimination") {
  constexpr VarId kVariables = 30;  // at most one of them is 1
  FactorGraph graph;
  graph.add_block(kVariables, 2);
  for (VarId a = 0; a < kVariables; ++a) {
    for (VarId b = 0; b < a; ++b)
      graph.add_factor(std::array{b, a}, Tables::Scale::weight, {1, 1, 1, 0});
  }
  const Task task{Kind::log_z};
  const Context roomy{.memory_bytes = std::size_t{64} << 30};
  REQUIRE(price_exact(graph, {&task, 1}, roomy).fits);
  const Solution got = solve(graph, {&task, 1}, AutoOptions{}, roomy).front();
  CHECK((got.summary.exact && got.summary.engine == "conditioning"));
  CHECK(got.log_z == Approx(std::log(kVariables + 1)));
}

TEST_CASE("a cut and an elimination make an exact map together") {
  const FactorGraph small = random_graph(5, {.least_states = 3});
  const FactorGraph graph = side_by_side(square_grid(24, {0, 1, 1, -0.5}), small);
  const Solution got = solve_one(graph, {Kind::map, all_variables(graph)});
  CHECK((got.summary.exact && got.summary.engine == "graph_cut"));
  CHECK(got.energy == Approx(BruteForce(small).least_energy(all_variables(small)) - 24 * 23));
}

TEST_CASE("many costly parts are approximated, and take nothing from a long cheap one") {
  FactorGraph chain;
  chain.add_block(1000, 2);
  chain.groups.push_back({999,
                          {IndexColumn::affine(0, 1), IndexColumn::affine(1, 1)},
                          {2, 2},
                          Tables::shared(Tables::Scale::energy, {0, 1, 1, 0})});
  const FactorGraph costly = square_grid(12, {0.1, 0, 0, 0.15}, 8);
  const auto exact_parts = [&](int copies) {
    FactorGraph graph = side_by_side(chain, frustrated_grid());
    for (int i = 0; i < copies; ++i) graph = side_by_side(std::move(graph), costly);
    return planned(graph, {Kind::log_z}).exact_parts;
  };
  CHECK(exact_parts(3) == 4);
  CHECK(exact_parts(100) == 1);
}

TEST_CASE("a pocket that evidence cuts off from an image is exact, and the rest stays a grid") {
  FactorGraph graph = square_grid(24, {0, 2, 2, 0});
  FactorGraph pocket = square_grid(4, {0, 2, 2, 0});
  for (VarId i = 0; i < 4; ++i) {
    for (const auto& [row, col] : {std::pair(i, 3U), std::pair(3U, i)}) {
      graph.clamp(row * 24 + col, static_cast<State>(i % 2));
      pocket.clamp(row * 4 + col, static_cast<State>(i % 2));
    }
  }
  const Task task{Kind::marginals, all_variables(graph)};
  const Solution got = solve_one(graph, task);
  CHECK(got.probabilities[0] == Approx(BruteForce(pocket).marginals({{0, 1}})[0]).epsilon(1e-10));
  const PlanSummary plan = planned(graph, task);
  CHECK((plan.parts == 2 && plan.exact_parts == 1));
  CHECK(contains(plan.structure.at(0), "24 x 24 grid"));
}

TEST_CASE("the factors in conflict are impossible together, and possible without any one") {
  int impossible = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph = random_graph(seed, {.variables = 6, .zeros = 0.3, .clamps = 0.15});
    const bool possible = BruteForce(graph).possible();
    REQUIRE(decide_feasibility(graph, kInfinity, {}) ==
            (possible ? Verdict::possible : Verdict::impossible));
    if (possible) continue;
    ++impossible;
    const std::vector<FactorRef> conflict = conflicting_factors(graph, {});
    for (std::size_t without = 0; without <= conflict.size(); ++without) {
      FactorGraph some{graph.blocks, {}, 0, graph.clamped};
      for (std::size_t f = 0; f < conflict.size(); ++f) {
        if (f == without) continue;
        some.groups.push_back(select_factors(graph.groups[conflict[f].group], {conflict[f].index}));
      }
      REQUIRE(BruteForce(some).possible() == (without < conflict.size()));
    }
  }
  CHECK(impossible > 50);
}

TEST_CASE("QuickXplain needs few tests, and keeps a true conflict when it is stopped") {
  const std::vector<std::size_t> wanted{3, 50'000, 99'999};
  for (const int allowed : {0, 10, 200}) {
    int tests = 0;
    const Conflict got = quick_xplain(100'000, [&](std::span<const std::size_t> set) {
      if (tests++ == allowed) Context{.deadline = kLongAgo}.throw_if_stopped();
      const auto holds = [&](std::size_t i) { return std::ranges::find(set, i) != set.end(); };
      return std::ranges::all_of(wanted, holds) ? Verdict::impossible : Verdict::possible;
    });
    CHECK(std::ranges::includes(got.members, wanted));
    CHECK(got.minimal == (allowed == 200));
    CHECK(got.minimal == (got.members == wanted));
  }
}

}  // namespace
}  // namespace sepset::test
