#include "runtime/reduced_graph/sat.hpp"

#include "runtime/reduced_graph/feasible.hpp"
#include "tests/runtime/reduced_graph/models.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_graphs.hpp"

namespace sepset::test {
namespace {

using reduced::SatSolver;

// Each bit equals the next, twice over by way of two others, and the last is the first's opposite.
// Backtracking meets the same contradiction again under every choice of the others.
FactorGraph twisted_ring(VarId links) {
  FactorGraph graph;
  graph.add_block(3 * links, 2);
  for (VarId i = 0; i < links; ++i) {
    for (const VarId side : {0, 1}) {
      const double odd = i == 0 && side == 0 ? 1 : 0;
      const double even = 1 - odd;
      graph.add_factor(std::array{3 * i + side, 3 * ((i + 1) % links) + side, 3 * i + 2},
                       Tables::Scale::weight, {even, odd, odd, even, odd, even, even, odd});
    }
  }
  return graph;
}

TEST_CASE("clauses allow the states that the tables allow") {
  const Context context;
  int refuted = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    const bool wide = seed % 2 == 0;  // for the ladders and the lists of tuples
    const FactorGraph graph = random_graph(seed, {.variables = wide ? 4U : 7U,
                                                  .least_states = 2,
                                                  .most_states = wide ? 8 : 3,
                                                  .zeros = wide ? 0.7 : 0.3});
    const BruteForce truth(graph);
    if (!truth.possible()) continue;
    const reduced::ReducedGraph model = reduced::reduce(graph, context);
    SatSolver solver(model, context);
    const std::vector<double> joint = truth.joint({{0, 2}});
    for (State entry = 0; entry < std::ssize(joint); ++entry) {
      const std::array<SatSolver::Assumption, 2> given{
          {{0, entry / model.states(1)}, {1, entry % model.states(1)}}};
      std::vector<State> x(graph.variable_count(), 0);
      const Verdict verdict = solver.solve(x, 1e9, given);
      REQUIRE(verdict == (joint[entry] > 0 ? Verdict::possible : Verdict::impossible));
      refuted += verdict == Verdict::impossible ? 1 : 0;
      if (verdict != Verdict::possible) continue;
      CHECK((x[0] == given[0].state && x[1] == given[1].state));
      CHECK(energy_of(graph, x) < kInfinity);
    }
  }
  CHECK(refuted > 100);
}

TEST_CASE("the SAT solver keeps a wish that is possible, and gives up or stops without a verdict") {
  const Context context;
  const reduced::ReducedGraph roomy = reduced::reduce(all_different(5, 9), context);
  const std::vector<State> wish{8, 2, 5, 0, 3};
  std::vector<State> x = wish;
  CHECK(SatSolver(roomy, context).solve(x, 1e9) == Verdict::possible);
  CHECK(x == wish);

  const reduced::ReducedGraph tight = reduced::reduce(all_different(14, 13), context);
  x.assign(14, 0);
  CHECK(SatSolver(tight, context).solve(x, 1e7) == Verdict::unknown);
  const std::atomic<bool> interrupted = true;
  const Context stopped{.interrupted = &interrupted};
  CHECK(SatSolver(tight, stopped).solve(x, kInfinity) == Verdict::unknown);
}

TEST_CASE("clause learning proves what backtracking cannot") {
  CHECK(refusal([] { reduced::find_feasible(twisted_ring(200), {}, {}); }) ==
        NoAnswer::Reason::impossible);
}

}  // namespace
}  // namespace sepset::test
