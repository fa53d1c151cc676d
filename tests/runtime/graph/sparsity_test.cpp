#include "runtime/graph/sparsity.hpp"

#include "runtime/graph/sparse_tables.hpp"
#include "runtime/support/no_answer.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_graphs.hpp"

namespace sepset::test {
namespace {

Tables ring_with_three_moves(State states) {
  const auto size = static_cast<std::size_t>(states);
  Buffer<double> table(size * size, 0);
  for (std::size_t from = 0; from < size; ++from) {
    for (std::size_t move = 0; move < 3; ++move)
      table[from * size + (from + move) % size] = 1 + static_cast<double>(move);
  }
  return Tables::shared(Tables::Scale::weight, std::move(table));
}

TEST_CASE("a sparse table has the entries of the dense one") {
  std::size_t sparse_groups = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const FactorGraph dense = random_graph(seed, varied_recipe(seed));
    const FactorGraph sparse = with_some_sparse_tables(dense, seed);
    const FactorGraph back = with_dense_tables(sparse, "a test", {});
    for (std::size_t g = 0; g < dense.groups.size(); ++g) {
      const Tables& tables = dense.groups[g].tables;
      sparse_groups += sparse.groups[g].tables.sparsity ? 1 : 0;
      CHECK(*back.groups[g].tables.values == *tables.values);
      for (std::size_t at = 0; at < dense.groups[g].count * tables.size; ++at) {
        REQUIRE(sparse.groups[g].tables.energy(at / tables.size, at % tables.size) ==
                tables.energy(at / tables.size, at % tables.size));
      }
    }
  }
  CHECK(sparse_groups > 100);
}

TEST_CASE("a banded table is stored as its diagonals") {
  const std::vector<State> shape{50, 50};
  const Tables tables = compressed(ring_with_three_moves(50), shape, 0.1).value();
  CHECK(tables.sparsity->listed() == 150);
  CHECK(tables.sparsity->runs() == 5);
  CHECK(tables.numbers(0).size() == 6);
  CHECK_FALSE(compressed(ring_with_three_moves(50), shape, 0.05));
}

TEST_CASE("a sparse table that is too large to write out is refused") {
  constexpr State kStates = 100'000;
  Sparsity::Band diagonal{.steps = {1, 1}};
  diagonal.add_run(std::vector<State>{0, 0}, kStates, 1);
  FactorGraph graph;
  graph.add_block(2, kStates);
  graph.add_factor(std::vector<VarId>{0, 1}, Tables::Scale::weight, {}).tables = Tables::sparse(
      Tables::Scale::weight,
      std::make_shared<const Sparsity>(std::vector{kStates, kStates}, std::vector{diagonal}),
      {0, 1});
  CHECK(energy_of(graph, std::vector<State>{99'999, 99'999}) == 0);
  CHECK(energy_of(graph, std::vector<State>{99'999, 99'998}) == kInfinity);
  CHECK_THROWS_AS(with_dense_tables(graph, "a test", {}), NoAnswer);
}

}  // namespace
}  // namespace sepset::test
