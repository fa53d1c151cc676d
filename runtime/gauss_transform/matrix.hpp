#pragma once

#include <span>
#include <vector>

#include "runtime/support/buffer.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/lists.hpp"

// Sums of exp(-|f_p - f_q|^2 / 2) times a vector of numbers per point, in single precision.
namespace sepset::gauss {

// The length of such vectors is a multiple of this.
inline constexpr std::size_t kWidthStep = 8;
inline std::size_t padded_width(std::size_t width) {
  return (width + kWidthStep - 1) / kWidthStep * kWidthStep;
}

// Some rows of a sparse matrix, for one thread.
struct Rows {
  Buffer<Index> rows;
  Buffer<Index> ends;  // of each row's entries
  Buffer<Index> columns;
  Buffer<float> weights;

  void end_row(Index row) {
    rows.push_back(row);
    ends.push_back(static_cast<Index>(columns.size()));
  }
};
using Matrix = std::vector<Rows>;

// Coordinate by coordinate. Each has kPadding more numbers, which are far from everything.
struct Points {
  static constexpr std::size_t kPadding = 16;
  static constexpr float kFar = 1e12F;

  Points(std::size_t points, std::size_t coordinates)
      : count(points), dimensions(coordinates), values(coordinates * (points + kPadding), kFar) {}
  [[nodiscard]] float* along(std::size_t d) { return &values[d * (count + kPadding)]; }
  [[nodiscard]] const float* along(std::size_t d) const { return &values[d * (count + kPadding)]; }

  std::size_t count;
  std::size_t dimensions;
  Buffer<float> values;
};

// The loops that are compiled for each SIMD target.
struct Kernels {
  // out[row] = sum of weight * in[column], for vectors of `width`.
  void (*multiply)(const Rows& rows, const float* in, std::size_t width, float* out);
  // Writes the points in [begin, end) that are within the squared `reach` of point p, with their
  // kernels, and returns how many. Both lists need room for Points::kPadding more.
  std::size_t (*find_near)(const Points& points, std::size_t p, std::size_t begin, std::size_t end,
                           float reach, Index* found, float* kernels);
};
const Kernels& kernels();

// The kernels of all pairs within the squared `reach`, each point with itself too.
Matrix near_pairs(const Points& points, float reach, const Context& context);

}  // namespace sepset::gauss
