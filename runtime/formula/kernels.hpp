#pragma once

#include <cstddef>

#include "runtime/formula/operations.hpp"

namespace sepset::formula {

// Every run of lanes has room for a multiple of this.
inline constexpr std::size_t kWidestVector = 8;

// As apply_roughly, to the bit, on every SIMD target.
void apply_lanes(const Node& node, Lanes a, Lanes b, Lanes c, std::size_t count, double* out);
// The same, but exp, log and their kin may be off in the last digit.
void approximate_lanes(const Node& node, Lanes a, Lanes b, Lanes c, std::size_t count, double* out);
// Turns apply_lanes' results into the values of apply's, or into NaN where a rest may matter.
void refine_lanes(const Node& node, Lanes a, Lanes b, std::size_t count, double* out);
// Turns them into NaN where their size may be wrong: after a cancellation, or out of range.
void doubt_lanes(const Node& node, Lanes a, Lanes b, std::size_t count, double* out);
// array[index], or NaN outside it.
void gather_lanes(std::span<const double> array, Lanes index, std::size_t count, double* out);
// weight * value, but 0 where the weight is 0. If `onto`, it is added to what `out` holds.
void weigh_lanes(const double* weights, Lanes value, std::size_t count, bool onto, double* out);
// The sum of those, where the value is a * b.
double dot_lanes(const double* weights, Lanes a, Lanes b, std::size_t count);
struct Product {
  bool negated;
  Lanes a;
  Lanes b;
};
void add_products(Lanes start, std::span<const Product> products, std::size_t count, double* out);
// sums[index] += value, unless the index is NaN.
void scatter_lanes(const double* values, Lanes index, std::size_t count, std::span<double> sums);
// For each row, the `length` indices from row * stride + first on; a row may be NaN.
struct RowRuns {
  std::span<const double> rows;
  double stride;
  double first;
  std::size_t length;
};
// As gather_lanes, and as weigh_lanes followed by scatter_lanes. The first may write a vector too
// many.
void gather_rows(std::span<const double> array, RowRuns index, double* out);
void scatter_rows(const double* weights, Lanes value, RowRuns index, std::span<double> sums);
// Each of `count` numbers `times` times. May write one vector too many.
void repeat_lanes(const double* in, std::size_t count, std::size_t times, double* out);
// Whether all lie in [low, high], which NaN does not.
bool lanes_within(const double* in, std::size_t count, double low, double high);

}  // namespace sepset::formula
