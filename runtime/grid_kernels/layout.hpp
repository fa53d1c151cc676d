#pragma once

#include <cstddef>
#include <vector>

#include "runtime/graph/grid.hpp"
#include "runtime/support/buffer.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::grids {

inline constexpr std::size_t kMaxLanes = 16;
inline constexpr std::size_t kCacheLine = 64;
inline constexpr int kMaxNeighbours = 2 * Grid::kMostDirections;

// Where the kernels keep a row of sites: its even columns, padding, its odd columns, padding.
// The sites of one half are not neighbours, so a vector of them can be updated at once, and their
// neighbours on any side are consecutive too. Columns -1 and `cols` lie in the padding: on a
// wrapped grid they copy the far side. A volume is its slices' rows, one after another.
//
// Neighbour 2 d is one step along direction d and neighbour 2 d + 1 one step back, so n ^ 1 is the
// opposite of n.
struct Layout {
  Grid grid;
  std::size_t half;    // a multiple of kMaxLanes
  std::size_t stride;  // two halves

  explicit Layout(const Grid& shape)
      : grid(shape),
        half(((shape.cols + 1) / 2 + 2 + kMaxLanes - 1) / kMaxLanes * kMaxLanes),
        stride(2 * half) {}

  [[nodiscard]] Grid::Step step(int neighbour) const {
    const Grid::Step forward = grid.step(neighbour / 2);
    return neighbour % 2 == 0 ? forward : forward.reversed();
  }

  [[nodiscard]] std::size_t position(std::ptrdiff_t col) const {
    return (col & 1) * half + (col >> 1);
  }
  // grid.rows stands for a row beyond the border.
  [[nodiscard]] std::size_t neighbour_row(std::size_t row, int neighbour) const {
    return grid.row_after(row, step(neighbour));
  }
  [[nodiscard]] double cells() const { return static_cast<double>(stride) * (grid.rows + 1); }
};

// `depth` numbers for each site, stored a row at a time and within it a plane at a time.
template <class T>
class Planes {
 public:
  // There are `rows` rows, of which any past the grid's own keep `fill` or serve as spares.
  Planes(const Layout& layout, std::size_t rows, std::size_t depth, T fill, const Context& context);

  Planes(Planes&&) noexcept = default;

  [[nodiscard]] T* row(std::size_t index) const { return rows_[index]; }
  void swap_rows(std::size_t a, std::size_t b) { std::swap(rows_[a], rows_[b]); }
  // Brings the copies of the far side up to date.
  void wrap_row(std::size_t index) const {
    if (!layout_.grid.wraps_cols()) return;
    const std::ptrdiff_t cols = layout_.grid.cols;
    T* plane = row(index);
    for (std::size_t k = 0; k < depth_; ++k, plane += layout_.stride) {
      plane[layout_.position(-1)] = plane[layout_.position(cols - 1)];
      plane[layout_.position(cols)] = plane[0];
    }
  }

 private:
  Layout layout_;
  std::size_t depth_;
  Buffer<T> numbers_;
  std::vector<T*> rows_;
};

// How many rows of this many numbers are worth handing to a thread.
inline std::size_t rows_per_task(std::size_t row_size) { return 1 + (1U << 15) / row_size; }

// Calls visit(row) for rows of `row_size` numbers each, on several threads.
template <class Visit>
void for_each_row(std::size_t rows, std::size_t row_size, Visit visit, const Context& context) {
  parallel_for(context, rows, rows_per_task(row_size), [&](std::size_t begin, std::size_t end) {
    for (std::size_t row = begin; row < end; ++row) visit(row);
  });
}

}  // namespace sepset::grids
