#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace sepset {

struct GridStep {
  int rows;
  int cols;
  int slices = 0;

  [[nodiscard]] GridStep reversed() const { return {-rows, -cols, -slices}; }
  bool operator==(const GridStep&) const = default;
};

// Sites are numbered row by row. A volume's slices lie one below the other, so `rows` counts the
// rows of all of them. An edge runs from a site p to its neighbour q in one of the forward
// directions. Edges are numbered direction by direction, and within one by p.
struct Grid {
  using Step = GridStep;
  // Right, down, down-right, down-left. A 4-connected grid has the first two.
  static constexpr std::array<Step, 4> kSteps{{{0, 1}, {1, 0}, {1, 1}, {1, -1}}};
  // Three across a voxel's faces, six across its edges, four across its corners.
  static constexpr std::array<Step, 13> kVolumeSteps{{{0, 1, 0},
                                                      {1, 0, 0},
                                                      {0, 0, 1},
                                                      {1, 1, 0},
                                                      {1, -1, 0},
                                                      {0, 1, 1},
                                                      {0, -1, 1},
                                                      {1, 0, 1},
                                                      {-1, 0, 1},
                                                      {1, 1, 1},
                                                      {1, -1, 1},
                                                      {-1, 1, 1},
                                                      {-1, -1, 1}}};
  static constexpr int kMostDirections = kVolumeSteps.size();
  static constexpr std::size_t kMostListedPairs = std::size_t{1} << 28;

  // The sites that have an edge in one direction: columns [first_col, + cols) of `rows` rows.
  struct Origins {
    std::uint32_t rows;
    std::uint32_t first_col;
    std::uint32_t cols;
    std::uint32_t first_row = 0;  // within a slice
    std::uint32_t per_slice = 1;
    std::uint32_t height = 1;  // of a slice

    [[nodiscard]] std::size_t size() const { return std::size_t{rows} * cols; }
    // The k-th of those rows. In a flat grid it is row k.
    [[nodiscard]] std::size_t row(std::size_t k) const {
      return k / per_slice * height + first_row + k % per_slice;
    }
  };

  std::uint32_t rows = 0;
  std::uint32_t cols = 0;
  int connect = 4;  // 4 or 8; in a volume 6, 18 or 26
  bool wrap = false;
  // Its edges are all the pairs p < q, by p and then by q, and follow no direction.
  bool every_pair = false;
  std::uint32_t slices = 1;

  [[nodiscard]] bool volume() const { return connect != 4 && connect != 8; }
  [[nodiscard]] std::uint32_t height() const { return rows / slices; }
  [[nodiscard]] std::vector<std::size_t> shape() const;
  // A site's index on each of those axes.
  [[nodiscard]] std::vector<std::size_t> place(std::size_t site) const;
  [[nodiscard]] std::size_t sites() const { return std::size_t{rows} * cols; }
  [[nodiscard]] int directions() const { return connect / 2; }
  [[nodiscard]] Step step(int direction) const {
    return volume() ? kVolumeSteps[direction] : kSteps[direction];
  }
  // An axis shorter than 3 does not wrap: that would repeat a pair, or pair a site with itself.
  [[nodiscard]] bool wraps_slices() const { return wrap && slices >= 3; }
  [[nodiscard]] bool wraps_rows() const { return wrap && height() >= 3; }
  [[nodiscard]] bool wraps_cols() const { return wrap && cols >= 3; }

  // Where a step from `row` leads, forward or back; `rows` if that is beyond the border.
  [[nodiscard]] std::size_t row_after(std::size_t row, Step step) const;
  [[nodiscard]] Origins origins(int direction) const;
  [[nodiscard]] std::size_t edges() const;
  // Writes p (end 0) or q (end 1), plus `offset`, for edges [begin, begin + count). Throws NoAnswer
  // for more than one of more than kMostListedPairs pairs, so that no walk over them all begins.
  void edge_ends(int end, std::size_t begin, std::size_t count, std::uint32_t offset,
                 std::uint32_t* out) const;

  bool operator==(const Grid&) const = default;
};

}  // namespace sepset
