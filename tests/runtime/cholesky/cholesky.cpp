#include "runtime/sparse/cholesky.hpp"

#include <catch2/catch.hpp>
#include <cmath>
#include <map>
#include <set>
#include <vector>

#include "runtime/support/no_answer.hpp"
#include "runtime/support/random.hpp"

namespace sepset::sparse {
namespace {

using Entries = std::map<std::pair<Index, Index>, double>;  // by row and column, row >= column

SymmetricMatrix matrix_of(Index size, const Entries& entries) {
  SymmetricMatrix matrix = pattern_of(size, [&](auto add) {
    for (const auto& [at, value] : entries) add(at.first, at.second);
  });
  matrix.values.assign(matrix.rows.size(), 0.0);
  for (const auto& [at, value] : entries) matrix.values[matrix.place(at.first, at.second)] = value;
  return matrix;
}

void add_square(Entries& entries, Index a, Index b, double weight) {
  if (a == b) return;
  entries[{a, a}] += weight;
  entries[{b, b}] += weight;
  entries[{std::max(a, b), std::min(a, b)}] -= weight;
}

enum class Shape : std::uint8_t { chains, star, dense, grid, cliques, random };

// A Laplacian, which is singular.
Entries graph_of_shape(Shape shape, Index size, Random& random) {
  Entries entries;
  const auto join = [&](Index a, Index b) { add_square(entries, a, b, 0.1 + random.uniform()); };
  for (Index v = 1; v < size; ++v) {
    join(v, shape == Shape::star ? 0 : v - 1);
    if (shape == Shape::chains && v >= size / 2) join(v, v - size / 2);
    if (shape == Shape::grid && v >= 30) join(v, v - 30);
    if (shape == Shape::random) join(v, random.below(size));
    for (Index u = 0; u < v; ++u) {
      if (shape == Shape::dense || (shape == Shape::cliques && u % 3 == v % 3)) join(u, v);
    }
  }
  return entries;
}

// The largest entry of A x - b.
double residual(const SymmetricMatrix& a, const Buffer<double>& x, Buffer<double> b) {
  for (Index j = 0; j < a.size(); ++j) {
    for (Index e = a.starts[j]; e < a.starts[j + 1]; ++e) {
      b[a.rows[e]] -= a.values[e] * x[j];
      if (a.rows[e] != j) b[j] -= a.values[e] * x[a.rows[e]];
    }
  }
  return std::abs(std::ranges::max(b, {}, [](double r) { return std::abs(r); }));
}

void check_some_columns_of_inverse(const SymmetricMatrix& a, Cholesky& cholesky) {
  const Buffer<double> selected = cholesky.selected_inverse();
  for (Index j = 0; j < a.size(); j += 1 + a.size() / 25) {
    Buffer<double> unit(a.size(), 0.0);
    unit[j] = 1;
    Buffer<double> column = unit;
    cholesky.solve(column);
    REQUIRE(residual(a, column, unit) < 1e-10);
    for (Index e = a.starts[j]; e < a.starts[j + 1]; ++e)
      REQUIRE(selected[e] == Approx(column[a.rows[e]]).epsilon(1e-9).margin(1e-11));
  }
}

}  // namespace

TEST_CASE("each layout solves, inverts and colours") {
  Random random(1);
  std::set<std::string_view> methods;
  for (const auto& [shape, size] :
       {std::pair(Shape::chains, 1U), std::pair(Shape::chains, 200U), std::pair(Shape::star, 90U),
        std::pair(Shape::dense, 7U), std::pair(Shape::dense, 290U), std::pair(Shape::grid, 1200U),
        std::pair(Shape::cliques, 200U), std::pair(Shape::random, 400U)}) {
    CAPTURE(shape, size);
    Entries entries = graph_of_shape(shape, size, random);
    entries[{size / 2, size / 2}] += 1;
    const SymmetricMatrix a = matrix_of(size, entries);
    Cholesky cholesky(a, {});
    methods.insert(cholesky.method());
    if (shape <= Shape::star) CHECK(cholesky.work() < 30.0 * size);
    REQUIRE(cholesky.factor(a.values));
    check_some_columns_of_inverse(a, cholesky);

    // x = L'^-1 z has x' A x = z' z.
    Buffer<double> x(size);
    for (double& z : x) z = random.uniform() - 0.5;
    const double length = std::inner_product(x.begin(), x.end(), x.begin(), 0.0);
    cholesky.colour(x);
    double energy = 0;
    for (const auto& [at, value] : entries)
      energy += (at.first == at.second ? 1 : 2) * value * x[at.first] * x[at.second];
    CHECK(energy == Approx(length).epsilon(1e-9));

    Cholesky banded = Cholesky::for_doubled(a, {}, {}, 1e12).value();
    REQUIRE(banded.factor_doubled(std::vector<Doubled>(a.values.begin(), a.values.end())));
    CHECK(cholesky.log_determinant() == Approx(banded.log_determinant()).margin(1e-8));

    // A Laplacian less a little is negative only along the constants.
    Buffer<double> shift(size, 0.0);
    shift[size / 2] = -1 - 1e-7;
    REQUIRE_FALSE(cholesky.factor(a.values, shift));
    const Buffer<double> direction = cholesky.failed_direction();
    CHECK(std::ranges::min(direction) == Approx(1).epsilon(1e-4));
  }
  CHECK(methods.size() == 2);
}

TEST_CASE("a chain is factored without its matrix, wherever it has a hub") {
  constexpr Index kSize = 1201;
  const Index hub = GENERATE(Index{kNone}, 0U, kSize / 2, kSize - 1);
  const Shape shape = GENERATE(Shape::chains, Shape::random);
  Random random(3);
  Entries entries;
  const auto past_hub = [&](Index v) { return v >= hub ? v + 1 : v; };
  for (const auto& [at, value] : graph_of_shape(shape, kSize - 1, random))
    entries[{past_hub(at.first), past_hub(at.second)}] = value;
  Buffer<double> diagonal(kSize);
  for (Index v = 0; v < kSize && hub != kNone; ++v) add_square(entries, v, hub, 0.1);
  for (Index v = 0; v < kSize; ++v) diagonal[v] = entries[{v, v}] += 1;
  const auto each_batch = [&](TakeBatch take) {
    for (const auto& [at, value] : entries) {
      // In two halves, and one that does not count.
      const std::array rows{at.first, at.second, kSize};
      const std::array columns{at.second, at.first, at.first};
      const std::array values{value / 2, value / 2, 1.0};
      if (at.first != at.second) take({rows, columns.data(), values.data()});
    }
  };
  std::optional<Cholesky> chain = Cholesky::for_chain(kSize, each_batch, {});
  REQUIRE(chain.has_value() == (shape == Shape::chains));
  if (!chain) return;
  chain->assemble(each_batch);
  REQUIRE(chain->factor_assembled(diagonal));
  const Buffer<double> variances = Cholesky(*chain).inverse_diagonal();
  CHECK(variances == chain->inverse_diagonal());
  for (Index j = 0; j < kSize; j += kSize / 4) {
    Buffer<double> unit(kSize, 0.0);
    unit[j] = 1;
    Buffer<double> column = unit;
    chain->solve(column);
    CHECK(residual(matrix_of(kSize, entries), column, unit) < 1e-10);
    CHECK(variances[j] == Approx(column[j]).epsilon(1e-10));
  }
}

TEST_CASE("constraints are factored with the variables, and implied ones are dropped") {
  constexpr Index kSize = 1200;
  constexpr Index kRows = 50;
  Random random(2);
  Entries entries = graph_of_shape(Shape::grid, kSize, random);
  entries[{0, 0}] += 1;
  std::vector<Index> anchors;
  const auto constrain = [&](Index a, Index b, Index anchor) {
    const Index row = kSize + static_cast<Index>(anchors.size());
    add_square(entries, a, b, 1);
    entries[{row, a}] = 1;
    entries[{row, b}] = -1;
    anchors.push_back(anchor);
  };
  for (Index r = 0; r < kRows; ++r)
    constrain(20 * r + 3, 20 * r + 64, r % 2 == 0 ? kNone : 20 * r + 3);
  const SymmetricMatrix k = matrix_of(kSize + kRows, entries);
  Cholesky cholesky(k, {}, anchors);
  CHECK(cholesky.method() == "supernodal");
  REQUIRE(cholesky.factor(k.values));
  check_some_columns_of_inverse(k, cholesky);

  constrain(64, 3, kNone);
  const SymmetricMatrix redundant = matrix_of(kSize + kRows + 1, entries);
  Cholesky other(redundant, {}, anchors);
  REQUIRE(other.factor(redundant.values));
  CHECK(std::ranges::count_if(other.pivots(), [](double d) { return std::isinf(d); }) == 1);
}

TEST_CASE("a factor past the memory limit is refused") {
  Random random(3);
  const SymmetricMatrix a = matrix_of(2000, graph_of_shape(Shape::random, 2000, random));
  CHECK_THROWS_AS(Cholesky(a, {.memory_bytes = 500000}), NoAnswer);
}

}  // namespace sepset::sparse
