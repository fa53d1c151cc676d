#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/grid_kernels/layout.hpp"
#include "runtime/options.hpp"

namespace sepset::grids {

// The rows of a grid, in bands that threads can sweep side by side. A band is some consecutive rows
// of every slice, or some whole slices if there are more of those. It depends on the grid alone.
struct SweepOrder {
  struct Band {
    std::vector<std::uint32_t> rows;
    // What has to wait until all the bands are through their `rows`. In a sequential sweep it is
    // the band's last layer, which is not among `rows` and touches no other seam. In a parallel
    // one it is those of `rows` whose old values another band needs, or this one after `lag`.
    std::vector<std::uint32_t> seam;
    std::size_t lag;  // how far along `rows` a row's last neighbour is, but across a border
  };

  SweepOrder(const Layout& layout, Schedule schedule);

  [[nodiscard]] bool waits(std::size_t row) const { return spare[row] >= first_seam_spare; }

  std::vector<Band> bands;
  // A parallel sweep writes a row's new values to a spare row. A band takes turns at lag + 1 of
  // them, and each row of a seam has its own.
  std::vector<std::uint32_t> spare;
  std::size_t first_seam_spare = 0;
  std::size_t stored_rows;  // the grid's, the one beyond the border, and the spares
};

}  // namespace sepset::grids
