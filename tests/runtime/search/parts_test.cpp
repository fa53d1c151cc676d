// Each method by itself against enumeration, since on a small model the first proof hides the rest.
#include "runtime/engines/search/branching.hpp"
#include "runtime/engines/search/explorer.hpp"
#include "runtime/engines/search/finish.hpp"
#include "runtime/engines/search/simplify.hpp"
#include "runtime/reduced_graph/feasible.hpp"
#include "tests/runtime/search/models.hpp"
#include "tests/support/catch.hpp"

namespace sepset::test {
namespace {

using namespace search;

// Calls check(graph, a state of it, its least energy, meter) on seeded models that are possible.
template <class Make, class Check>
void for_each_model(std::uint64_t count, Make make, Check check) {
  const Context context;
  for (std::uint64_t seed = 0; seed < count; ++seed) {
    CAPTURE(seed);
    const FactorGraph graph = make(seed);
    const BruteForce truth(graph);
    if (!truth.possible()) continue;
    const ReducedGraph model = reduced::reduce(graph, context);
    Meter meter{context};
    Incumbent best{{model, reduced::feasible_near(model, {}, context)}};
    check(model, best, truth.least_energy(all_variables(graph)) - model.constant_energy, meter);
  }
}

// Four bits are counted by running totals, whose tables are lists of tuples.
FactorGraph counted_graph(std::uint64_t seed) {
  FactorGraph graph = dense_graph(6 * seed, 4, 2);
  add_energies(graph, {add_total(graph, 4)}, {9, 2, 0, 1, kInfinity});
  return graph;
}

FactorGraph mixed_graph(std::uint64_t seed) {
  if (seed % 20 == 19) return counted_graph(seed);
  return seed % 7 < 3 ? random_graph(seed, varied_recipe(seed)) : small_dense_graph(seed);
}

TEST_CASE("branch and bound never passes the optimum, and ends at it") {
  int branched = 0;
  for (const bool smooth : {false, true}) {
    for_each_model(120, mixed_graph, [&](auto& graph, Incumbent& best, double least, Meter& meter) {
      BranchAndBound tree(graph, best, smooth, meter);
      int steps = 0;
      for (; tree.bound() < kInfinity; steps += tree.branching() ? 1 : 0) {
        REQUIRE(std::min(tree.bound(), best.energy) <= least + 1e-9);
        tree.advance(meter.spent + 2e4);  // so that dives are cut short
      }
      CHECK(best.energy == Approx(least).margin(1e-9));
      CHECK(graph.energy(best.states) == best.energy);
      branched += steps > 1 ? 1 : 0;
    });
  }
  CHECK(branched > 40);
}

TEST_CASE("the core's bound holds, and is above the dual's") {
  int raised = 0;
  for_each_model(200, mixed_graph, [&](auto& graph, Incumbent& best, double least, Meter& meter) {
    Dual dual(graph, best, meter);
    if (!dual.sweep(0, Dual::Flow::onwards)) return;
    const Request request{.limit = 1e9};
    Core core(graph, best, request, meter);
    for (int round = 0; round < 5 && !core.given_up(); ++round) {
      const double bound = core.advance(dual, request.limit);
      CHECK(std::min(bound, best.energy) <= least + 1e-9);
      raised += bound > dual.bound() + 1e-6 ? 1 : 0;
    }
  });
  CHECK(raised > 5);
}

TEST_CASE("simplifying keeps an optimum, and a state that is no worse") {
  int simplified = 0;
  for_each_model(200, mixed_graph, [&](auto& graph, Incumbent& best, double least, Meter& meter) {
    for (const bool states : {false, true}) {
      States x = best.states;
      const std::optional<Subproblem> part =
          states ? drop_states(graph, x, kInfinity, meter) : drop_variables(graph, x, meter);
      if (!part) continue;
      ++simplified;
      part->lift.apply(part->states, x);
      CHECK(graph.energy(x) <= best.energy + 1e-9);
      Incumbent inner{{part->graph, part->states}};
      if (!part->states.empty()) REQUIRE(eliminate(part->graph, inner, kInfinity, meter));
      part->lift.apply(inner.states, x);
      CHECK(graph.energy(x) == Approx(least).margin(1e-9));
    }
  });
  CHECK(simplified > 100);
}

TEST_CASE("a recombination has each parent among its states, at the parent's energy") {
  for_each_model(60, small_dense_graph, [](auto& graph, Incumbent& best, double, Meter& meter) {
    BlockMoves blocks(graph, Random(1), meter);
    std::vector<Candidate> parents;
    for (States x = best.states; parents.size() < 4; blocks.move(x, 10))
      parents.emplace_back(graph, x);
    const Subproblem part = recombine(graph, parents, meter);
    const double offset = parents[0].energy - part.graph.energy(part.states);
    for (const Candidate& parent : parents) {
      States y = part.states;
      States x = parents[0].states;
      const auto misses = [&] {
        part.lift.apply(y, x);
        return std::inner_product(x.begin(), x.end(), parent.states.begin(), 0, std::plus(),
                                  std::not_equal_to());
      };
      for (VarId g = 0; g < y.size(); ++g) {
        for (State k = 1; k < part.graph.states(g); ++k) {
          const int before = misses();
          const State kept = std::exchange(y[g], k);
          if (misses() >= before) y[g] = kept;
        }
      }
      REQUIRE(misses() == 0);
      CHECK(part.graph.energy(y) + offset == Approx(parent.energy).margin(1e-9));
    }
  });
}

TEST_CASE("each kind of neighbourhood finds the optimum of a small model by itself") {
  using Method = void (Explorer::*)(double);
  for (const Method method : {&Explorer::search_region, &Explorer::search_shortlist,
                              &Explorer::anneal_sites, &Explorer::anneal_blocks}) {
    int missed = 0;
    for_each_model(24, small_dense_graph,
                   [&](auto& graph, Incumbent& best, double least, Meter& meter) {
                     const Request request{.limit = 4e6};
                     Explorer explorer(graph, best, request, meter);
                     if (method == &Explorer::search_shortlist)
                       explorer.follow({graph.unary.begin(), graph.unary.end()});
                     (explorer.*method)(request.limit);
                     CHECK(graph.energy(best.states) == best.energy);
                     missed += best.energy > least + 1e-9 ? 1 : 0;
                   });
    CHECK(missed <= 1);
  }
}

TEST_CASE("states that must differ make one clique each") {
  const Context context;
  Meter meter{context};
  const Exclusions found = find_exclusions(reduced::reduce(all_different(5, 7), context), meter);
  CHECK((found.cliques.size() == 7 && found.cliques.total() == 35));
  CHECK(std::ranges::count(found.covered, true) == 10);
}

}  // namespace
}  // namespace sepset::test
