#include "runtime/engines/graph_cuts/wide_cuts.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "tests/support/brute_force.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_graphs.hpp"

namespace sepset::test {
namespace {

using pairwise::BinaryEnergy;
using pairwise::Node;
using pairwise::WideCuts;

TEST_CASE("roof duality bounds any binary graph, and some minimum has its states") {
  int decided = 0;
  int open = 0;
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    GraphRecipe recipe = varied_recipe(seed);
    recipe.variables = 9;
    recipe.most_states = 2;
    recipe.most_arity = 2 + seed % 4;
    FactorGraph graph = random_graph(seed, recipe);
    const BruteForce all(graph);
    if (!all.possible()) continue;
    const double least = all.least_energy(all_variables(graph));
    const Context context;
    const Solution roof = WideCuts::from(graph, context).value().roof_dual();
    CHECK(roof.lower_bound.value() <= least + 1e-9);
    ++(roof.summary.exact ? decided : open);
    for (VarId v = 0; v < roof.states.size(); ++v) {
      if (roof.states[v] != kFree) graph.clamp(v, roof.states[v]);
    }
    CHECK(std::abs(BruteForce(graph).least_energy(all_variables(graph)) - least) < 1e-9);
  }
  CHECK(decided > 50);
  CHECK(open > 10);
}

TEST_CASE("hinges over many nodes are cut exactly") {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    std::vector<Node> nodes(2 + random.below(400));
    std::iota(nodes.begin(), nodes.end(), 0);
    BinaryEnergy energy(nodes.size());
    std::vector<double> slopes;
    for (const Node p : nodes) energy.add_slope(p, slopes.emplace_back(4 * random.uniform() - 1));
    std::vector<double> by_count(nodes.size() + 1, 0.0);
    for (int hinge = 0; hinge < 3; ++hinge) {
      const double corner = random.below(nodes.size() + 4) - 2.0;
      const double weight = random.uniform();
      energy.add_hinge(nodes, corner, weight);
      for (std::size_t k = 0; k < by_count.size(); ++k)
        by_count[k] += weight * std::min(0.0, corner - static_cast<double>(k));
    }
    // The best state with a given count takes the least slopes.
    std::ranges::sort(slopes);
    std::partial_sum(slopes.begin(), slopes.end(), slopes.begin());
    for (std::size_t k = 0; k < slopes.size(); ++k) by_count[k + 1] += slopes[k];
    REQUIRE(energy.submodular());
    CHECK(std::abs(energy.minimize({}).value().bound - std::ranges::min(by_count)) < 1e-9);
  }
}

TEST_CASE("a concave function of a count stays submodular") {
  for (std::size_t size = 2; size <= 10; ++size) {
    std::vector<Node> nodes(size);
    std::iota(nodes.begin(), nodes.end(), 0);
    std::vector<double> table(1U << size);
    for (std::size_t entry = 0; entry < table.size(); ++entry)
      table[entry] = std::sqrt(std::popcount(entry)) - ((entry & 3) == 3 ? 0.3 : 0) -
                     0.4 * std::popcount(entry);
    const double least = std::ranges::min(table);
    BinaryEnergy energy(size);
    energy.add_table(nodes, table);
    REQUIRE(energy.submodular());
    CHECK(std::abs(energy.minimize({}).value().bound - least) < 1e-9);
  }
}

TEST_CASE("no expansion improves on where the moves end with P^n Potts terms and label costs") {
  constexpr VarId kCount = 7;
  constexpr State kLabels = 3;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    FactorGraph graph;
    graph.add_block(kCount, kLabels);
    for (VarId v = 0; v < kCount; ++v) {
      graph.add_factor({&v, 1}, Tables::Scale::energy,
                       {random.uniform(), random.uniform(), random.uniform()});
    }
    for (VarId size = 3; size <= kCount; size += 2) {
      std::vector<VarId> scope(size);
      std::iota(scope.begin(), scope.end(), random.below(kCount - size + 1));
      const std::array costs{random.uniform(), random.uniform(), random.uniform()};
      Buffer<double> table(static_cast<std::size_t>(std::pow(kLabels, size)), 0.0);
      for (std::size_t entry = 0; entry < table.size(); ++entry) {
        std::array<VarId, kLabels> counts{};
        for (std::size_t i = 0, rest = entry; i < size; ++i, rest /= kLabels)
          ++counts[rest % kLabels];
        for (State l = 0; l < kLabels; ++l)
          table[entry] += costs[l] * ((counts[l] > 0 ? 0.5 : 0) - (counts[l] == size ? 1 : 0));
      }
      graph.add_factor(scope, Tables::Scale::energy, std::move(table));
    }
    const Context context;
    WideCuts cuts = WideCuts::from(graph, context).value();
    REQUIRE(cuts.counts_only());
    const Solution found = cuts.improve(pairwise::MoveKind::expansion, {}, 100);
    double least = kInfinity;
    for (unsigned move = 0; move < kLabels << kCount; ++move) {
      std::vector<State> x = found.states;
      for (VarId v = 0; v < kCount; ++v)
        x[v] = (move >> v & 1) != 0 ? static_cast<State>(move >> kCount) : x[v];
      least = std::min(least, energy_of(graph, x));
    }
    CHECK(found.energy < least + 1e-9);
  }
}

}  // namespace
}  // namespace sepset::test
