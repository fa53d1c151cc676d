#include "runtime/grid_kernels/field.hpp"

#include <algorithm>
#include <cmath>

#include "tests/support/catch.hpp"
#include "tests/support/random_lattices.hpp"
#include "tests/support/simd_targets.hpp"

namespace sepset::grids {
namespace {

using Recipe = test::LatticeRecipe;

TEST_CASE("rows that threads may sweep at the same time are never neighbours") {
  const std::uint32_t slices = GENERATE(1, 2, 3, 33, 50);
  const std::uint32_t height = GENERATE(2, 3, 33, 49);
  const Layout layout({slices * height, 3, 26, GENERATE(false, true), false, slices});
  const SweepOrder order(layout, Schedule::sequential);
  CHECK(order.bands.size() == std::max(std::max(slices, height) / 16, 1U));
  std::vector<int> visits(layout.grid.rows);
  for (const auto part : {&SweepOrder::Band::rows, &SweepOrder::Band::seam}) {
    std::vector<const SweepOrder::Band*> owner(layout.grid.rows + 1);
    int clashes = 0;
    for (const SweepOrder::Band& band : order.bands) {
      for (const std::size_t row : band.*part) {
        ++visits[row];
        owner[row] = &band;
        for (int n = 0; n < layout.grid.connect; ++n) {
          const SweepOrder::Band* other = owner[layout.neighbour_row(row, n)];
          clashes += other != nullptr && other != &band ? 1 : 0;
        }
      }
    }
    CHECK(clashes == 0);
  }
  CHECK(std::ranges::count(visits, 1) == layout.grid.rows);
}

// Every value after two iterations.
template <class T>
std::vector<double> values_of(const Lattice& lattice, const Encoding& encoding,
                              typename Kernels<T>::Update update) {
  const Context context;
  Field<T> field(lattice, encoding, context);
  field.iterate(update, {.tolerance = 0, .iterations = 2}, "");
  std::vector<double> values;
  for (std::size_t row = 0; row < lattice.grid.rows; ++row) {
    const T* first = field.values().row(row);
    values.insert(values.end(), first, first + encoding.depth * field.layout().stride);
  }
  return values;
}

template <class T>
void check_against_tables(const Lattice& lattice, double tolerance) {
  Lattice tables = lattice;
  for (Lattice::Direction& direction : tables.directions) {
    REQUIRE(direction.interaction.form != Interaction::Form::general);
    direction.interaction.form = Interaction::Form::general;
  }
  const auto labels = static_cast<std::size_t>(lattice.labels);
  const auto check = [&](auto kernel, const Encoding& encoding, double floor) {
    const std::vector<double> wanted = values_of<T>(tables, encoding, kernels<T>().*kernel);
    test::for_each_simd_target([&](const char* target) {
      CAPTURE(target, encoding.depth, encoding.exponential, sizeof(T));
      const std::vector<double> got = values_of<T>(lattice, encoding, kernels<T>().*kernel);
      int wrong = 0;
      for (std::size_t i = 0; i < got.size(); ++i) {
        wrong += std::abs(got[i] - wanted[i]) <= tolerance * (wanted[i] + floor) ? 0 : 1;
      }
      REQUIRE(wrong == 0);
    });
  };
  check(&Kernels<T>::max_product, {.depth = 4 * labels}, 1);
  check(&Kernels<T>::sum_product, {.exponential = true, .depth = 4 * labels, .start = 1}, 0);
  check(&Kernels<T>::mean_field, {.depth = labels, .start = 1.0 / lattice.labels}, 0);
}

TEST_CASE("the forms give the messages of their tables, down to the smallest entries") {
  for (std::uint64_t seed = 0; seed < 32; ++seed) {
    CAPTURE(seed);
    const Recipe recipe{
        .grid = {.rows = 2, .cols = seed % 8 == 0 ? 35U : 5U},
        .labels = std::array{18, 81, 127, 128, 250}[seed % 5],
        .form = std::array{Recipe::Form::quadratic, Recipe::Form::truncated_linear,
                           Recipe::Form::truncated_quadratic, Recipe::Form::linear}[seed % 4],
        .weights = seed % 3 == 0 ? Recipe::Weights::positive : Recipe::Weights::equal,
        .coupling = 3,
        .field = std::array{0.0, 0.1, 2.0, 10.0}[seed / 4 % 4],
        .pinned = seed % 7 == 0 ? 0.3 : 0,
        .forbidden = seed % 7 < 3 ? 0.8 : 0};
    const Lattice lattice = recognize_lattice(test::random_lattice(recipe, seed), {}).value();
    check_against_tables<float>(lattice, 5e-5);
    check_against_tables<double>(lattice, 1e-11);
  }
}

}  // namespace
}  // namespace sepset::grids
