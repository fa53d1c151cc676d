#include "runtime/grid_kernels/sweep_order.hpp"

#include <algorithm>

namespace sepset::grids {
namespace {

// Each band has at least two layers, so the last layers of two bands are never neighbours.
std::vector<SweepOrder::Band> cut_into_bands(const Grid& grid, bool with_seams) {
  const std::size_t height = grid.height();
  const bool by_slice = grid.slices > height;
  const std::size_t layers = by_slice ? grid.slices : height;
  const std::size_t thickness = std::clamp<std::size_t>(layers / 32, 16, 64);
  std::vector<SweepOrder::Band> bands(std::max<std::size_t>(layers / thickness, 1));
  for (std::size_t b = 0; b < bands.size(); ++b) {
    const std::size_t first = b * layers / bands.size();
    const std::size_t end = (b + 1) * layers / bands.size();
    const std::size_t per_slice = by_slice ? height : end - first;
    const std::size_t slices = by_slice ? end - first : grid.slices;
    bands[b].lag = slices == 1 ? 1 : per_slice + 1;
    for (std::size_t slice = 0; slice < slices; ++slice) {
      for (std::size_t k = 0; k < per_slice; ++k) {
        const bool last = first + (by_slice ? slice : k) + 1 == end;
        const std::size_t row = slice * height + k + first * (by_slice ? height : 1);
        (with_seams && last ? bands[b].seam : bands[b].rows).push_back(row);
      }
    }
  }
  return bands;
}

}  // namespace

SweepOrder::SweepOrder(const Layout& layout, Schedule schedule)
    : bands(cut_into_bands(layout.grid, schedule != Schedule::parallel)),
      stored_rows(layout.grid.rows + 1) {
  if (schedule != Schedule::parallel) return;
  spare.resize(layout.grid.rows);
  std::vector<std::size_t> place(layout.grid.rows);  // with the bands end to end
  std::size_t placed = 0;
  for (const Band& band : bands) {
    for (std::size_t k = 0; k < band.rows.size(); ++k) {
      spare[band.rows[k]] = stored_rows + k % (band.lag + 1);
      place[band.rows[k]] = placed++;
    }
    stored_rows += band.lag + 1;
  }
  first_seam_spare = stored_rows;
  for (Band& band : bands) {
    for (const std::uint32_t row : band.rows) {
      const std::size_t latest = std::min(place[row] + band.lag, place[band.rows.back()]);
      bool needed = false;
      for (int n = 0; n < layout.grid.connect; ++n) {
        const std::size_t other = layout.neighbour_row(row, n);
        if (other == layout.grid.rows) continue;
        needed = needed || place[other] < place[band.rows.front()] || place[other] > latest;
      }
      if (!needed) continue;
      band.seam.push_back(row);
      spare[row] = stored_rows++;
    }
  }
}

}  // namespace sepset::grids
