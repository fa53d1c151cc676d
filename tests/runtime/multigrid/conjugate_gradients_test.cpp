#include "runtime/sparse/conjugate_gradients.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/support/random.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/simd_targets.hpp"

namespace sepset::sparse {
namespace {

struct Recipe {
  int rows = 37;
  int cols = 50;
  std::size_t layers = 1;
  int connect = 4;
  bool wraps_rows = false;
  bool wraps_cols = false;
  double contrast = 1;  // the strongest edge over the weakest
  double cut = 0;       // the share of the edges that have no weight
  double seen = 1;      // the share of the sites that have data
};

// Springs between neighbours, and data on a random combination of each site's layers.
Stencil random_field(const Recipe& recipe, Random random) {
  Stencil field(recipe.rows, recipe.cols, recipe.layers);
  field.wraps_rows = recipe.wraps_rows;
  field.wraps_cols = recipe.wraps_cols;
  const auto add = [&](std::size_t a, std::size_t b, std::size_t k, int site, double value) {
    field.at(a, b, k).resize(field.sites(), 0.0);
    field.at(a, b, k)[site] += value;
  };
  for (int p = 0; p < recipe.rows * recipe.cols; ++p) {
    const bool seen = p == 0 || random.uniform() < recipe.seen;
    std::vector<double> slopes;
    for (std::size_t a = 0; a < recipe.layers; ++a) {
      slopes.push_back(recipe.layers == 1 ? 1 : 6 * random.uniform() - 3);
      for (std::size_t b = 0; b <= a; ++b) add(a, b, 0, p, seen ? slopes[a] * slopes[b] : 0);
      for (int k = 1; k <= recipe.connect / 2; ++k) {
        const int row = p / recipe.cols + Stencil::kSteps[k].rows;
        const int col = p % recipe.cols + Stencil::kSteps[k].cols;
        if ((row == recipe.rows && !recipe.wraps_rows) || random.uniform() < recipe.cut ||
            ((col < 0 || col == recipe.cols) && !recipe.wraps_cols)) {
          continue;
        }
        const double weight = 20 * std::pow(recipe.contrast, -random.uniform());
        add(a, a, k, p, -weight);
        add(a, a, 0, p, weight);
        add(a, a, 0, row % recipe.rows * recipe.cols + (col + recipe.cols) % recipe.cols, weight);
      }
    }
  }
  return field;
}

Buffer<double> right_side(const Stencil& field) {
  Buffer<double> b(field.size());
  Random random(7);
  for (double& x : b) x = random.uniform() - 0.3;
  return b;
}

struct Solved {
  Buffer<double> x;
  std::size_t iterations;
};

Solved iterated(const Stencil& field, const Context& context = {}) {
  ConjugateGradients solver = ConjugateGradients::of(field, {}, context).value();  // NOLINT
  REQUIRE(solver.certify());
  const std::size_t before = solver.iterations();
  Buffer<double> x = right_side(field);
  REQUIRE(solver.solve(x));
  return {std::move(x), solver.iterations() - before};
}

// Returns the iterations that it took.
std::size_t check_field(const Stencil& field) {
  const SymmetricMatrix matrix = listed(field);
  Cholesky cholesky(matrix, {});
  REQUIRE(cholesky.factor(matrix.values));
  Buffer<double> exact = right_side(field);
  cholesky.solve(exact);
  const Solved found = iterated(field);
  double size = 0;
  double error = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    size = std::max(size, std::abs(exact[i]));
    error = std::max(error, std::abs(found.x[i] - exact[i]));
  }
  CHECK(error <= 2e-9 * size);
  return found.iterations;
}

std::size_t check_against_cholesky(const Recipe& recipe) {
  CAPTURE(recipe.rows, recipe.cols, recipe.layers, recipe.connect, recipe.wraps_rows,
          recipe.wraps_cols, recipe.contrast, recipe.cut, recipe.seen);
  return check_field(random_field(recipe, Random(recipe.rows)));
}

bool is_accepted(const Stencil& field, std::span<const double> shift = {}) {
  const Context context;
  std::optional<ConjugateGradients> solver = ConjugateGradients::of(field, shift, context);
  return solver && solver->certify();
}

TEST_CASE("a multigrid needs few iterations for any shape, neighbourhood and seam") {
  for (const auto& [rows, cols] : {std::pair{32, 32}, {33, 25}, {26, 47}, {13, 70}, {5, 9}}) {
    for (int kind = 0; kind < 8; ++kind) {
      CHECK(check_against_cholesky({.rows = rows,
                                    .cols = cols,
                                    .connect = (kind & 4) != 0 ? 8 : 4,
                                    .wraps_rows = (kind & 1) != 0,
                                    .wraps_cols = (kind & 2) != 0,
                                    .seen = 0.002}) <= 14);
    }
  }
}

TEST_CASE("couplings that are alike in all rows but one are not taken for alike in all") {
  for (const int row : {0, 17, 35, 36}) {
    for (const bool wraps : {false, true}) {
      Stencil field = random_field({.connect = 8, .wraps_rows = wraps}, Random(1));
      for (std::size_t k = 1; k < Stencil::kSteps.size(); ++k)
        field.at(0, 0, k)[row * field.cols + 20] /= 2;
      check_field(field);
    }
  }
}

TEST_CASE("contrasting and missing edges cost iterations, and no digits") {
  check_against_cholesky({.contrast = 1e6});
  check_against_cholesky({.contrast = 1e3, .seen = 0.02});
  check_against_cholesky({.connect = 8, .wraps_rows = true, .contrast = 1e4, .seen = 0.1});
  check_against_cholesky({.cut = 0.5});
}

TEST_CASE("coupled layers are solved together on every SIMD target") {
  test::for_each_simd_target([](const char* name) {
    CAPTURE(name);
    CHECK(check_against_cholesky({.rows = 25, .cols = 30, .layers = 2}) <= 14);
    CHECK(check_against_cholesky(
              {.rows = 14, .cols = 27, .layers = 3, .connect = 8, .wraps_cols = true}) <= 14);
  });
}

TEST_CASE("threads do not change a field's solution") {
  const Stencil field = random_field({.rows = 200, .cols = 190, .wraps_rows = true}, Random(1));
  CHECK(iterated(field, {.threads = 1}).x == iterated(field, {.threads = 2}).x);
}

TEST_CASE("a field that is not positive definite is not accepted") {
  // One site has data, and some parts are cut off from it.
  const Stencil islands = random_field({.cut = 0.3, .seen = 0}, Random(1));
  CHECK(!is_accepted(islands));
  CHECK(!floating_part(islands).empty());
  CHECK(is_accepted(islands, Buffer<double>(islands.size(), 0.1)));

  // One combination of the layers has data.
  CHECK(!is_accepted(random_field({.layers = 2, .seen = 0}, Random(2))));

  Stencil whole = random_field({.seen = 0}, Random(3));
  CHECK(is_accepted(whole));
  CHECK(floating_part(whole).empty());
  CHECK(!is_accepted(whole, Buffer<double>(whole.size(), -0.01)));
  whole.at(0, 0, 0)[0] -= 1;
  CHECK(!is_accepted(whole));
  CHECK(floating_part(whole).size() == whole.size());
}

}  // namespace
}  // namespace sepset::sparse
