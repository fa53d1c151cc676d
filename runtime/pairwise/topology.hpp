#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "runtime/graph/grid.hpp"
#include "runtime/support/buffer.hpp"

namespace sepset::pairwise {

using Node = std::uint32_t;

// A topology says who neighbours whom. Each edge is two arcs. Node p's arcs are numbered from 0 to
// degree(p); arc a leads to head(p, a), where reverse(p, a) leads back. first_arc(p) + a numbers
// the arcs of the whole graph.

// In place of a count of directions: a volume has 3, 9 or 13, which one piece of code serves.
inline constexpr int kVolume = 0;

// A grid with sites row by row and no stored arcs. Arcs below directions() follow Grid::step, and
// the rest go against them. An arc that would leave the grid has its own tail as its head.
template <int kDirections>
class GridTopology {
 public:
  using Arc = std::uint8_t;

  explicit GridTopology(const Grid& grid)
      : bandwidth_(grid.slices > 1 ? std::size_t{grid.height()} * grid.cols : grid.cols),
        directions_(grid.directions()),
        borders_(grid.sites()) {
    for (std::size_t row = 0; row < grid.rows; ++row) {
      const std::size_t slice = row / grid.height();
      unsigned border = sides(row % grid.height(), grid.height()) << 2;
      if constexpr (kDirections == kVolume) border |= sides(slice, grid.slices) << 4;
      std::uint8_t* const own = &borders_[row * grid.cols];
      std::fill_n(own, grid.cols, border);
      for (const std::size_t col : {0U, grid.cols - 1}) own[col] |= sides(col, grid.cols);
      for (const std::size_t col : {0U, grid.cols / 2, grid.cols - 1})
        learn_offsets(grid, row, col, offsets_[own[col]]);
    }
  }

  [[nodiscard]] unsigned directions() const {
    return kDirections == kVolume ? directions_ : kDirections;
  }
  [[nodiscard]] Node size() const { return static_cast<Node>(borders_.size()); }
  [[nodiscard]] std::size_t arcs() const { return first_arc(size()); }
  [[nodiscard]] unsigned degree(Node /*p*/) const { return 2 * directions(); }
  [[nodiscard]] std::size_t first_arc(Node p) const { return std::size_t{p} * degree(p); }
  [[nodiscard]] Node head(Node p, unsigned a) const { return p + offsets_[borders_[p]][a]; }
  [[nodiscard]] unsigned reverse(Node /*p*/, unsigned a) const {
    if constexpr (kDirections != kVolume) return a ^ kDirections;
    return a < directions_ ? a + directions_ : a - directions_;
  }
  // The direction that an arc follows or goes against.
  [[nodiscard]] unsigned direction(unsigned a) const { return std::min(a, reverse(0, a)); }
  // How far apart the numbers of most neighbours are, at most.
  [[nodiscard]] std::size_t bandwidth() const { return bandwidth_; }

 private:
  // Modulo 2^32.
  using Offsets =
      std::array<Node, 2 * (kDirections == kVolume ? Grid::kMostDirections : kDirections)>;

  static unsigned sides(std::size_t place, std::size_t length) {
    return (place == 0 ? 1 : 0) | (place + 1 == length ? 2 : 0);
  }

  // They are the same for all sites that lie on the same sides.
  void learn_offsets(const Grid& grid, std::size_t row, std::size_t col, Offsets& offsets) const {
    for (unsigned a = 0; a < degree(0); ++a) {
      const Grid::Step forward = grid.step(static_cast<int>(direction(a)));
      const Grid::Step step = a < directions() ? forward : forward.reversed();
      const std::size_t to_row = grid.row_after(row, step);
      const std::size_t to_col = (col + grid.cols + step.cols) % grid.cols;
      const bool leaves =
          to_row == grid.rows || (col + step.cols >= grid.cols && !grid.wraps_cols());
      offsets[a] = leaves ? 0 : static_cast<Node>((to_row - row) * grid.cols + to_col - col);
    }
  }

  std::size_t bandwidth_;
  unsigned directions_;
  Buffer<std::uint8_t> borders_;  // which sides of the grid each site lies on
  std::array<Offsets, kDirections == kVolume ? 64 : 16> offsets_{};
};

// Any graph, as adjacency lists.
struct ListTopology {
  using Arc = std::uint32_t;
  struct Link {
    Node head;
    Arc reverse;
  };

  Buffer<std::size_t> starts;  // first_arc() of every node, and the number of arcs
  Buffer<Link> links;

  [[nodiscard]] Node size() const { return static_cast<Node>(starts.size() - 1); }
  [[nodiscard]] std::size_t arcs() const { return links.size(); }
  [[nodiscard]] unsigned degree(Node p) const {
    return static_cast<unsigned>(starts[p + 1] - starts[p]);
  }
  [[nodiscard]] std::size_t first_arc(Node p) const { return starts[p]; }
  [[nodiscard]] Node head(Node p, unsigned a) const { return links[starts[p] + a].head; }
  [[nodiscard]] unsigned reverse(Node p, unsigned a) const { return links[starts[p] + a].reverse; }
  // Unknown, so taken to be that of a large image.
  [[nodiscard]] static std::size_t bandwidth() { return 2048; }
};

}  // namespace sepset::pairwise
