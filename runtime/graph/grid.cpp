#include "runtime/graph/grid.hpp"

#include <algorithm>
#include <numeric>

#include "runtime/support/no_answer.hpp"
#include "runtime/support/units.hpp"

namespace sepset {
namespace {

// How many pairs of n sites have their first site before p.
std::size_t pairs_before(std::size_t n, std::size_t p) { return p * (2 * n - p - 1) / 2; }

void pair_ends(std::size_t n, int end, std::size_t begin, std::size_t count, std::uint32_t offset,
               std::uint32_t* out) {
  std::size_t p = 0;
  for (std::size_t past = n; past - p > 1;) {
    const std::size_t middle = (p + past) / 2;
    (pairs_before(n, middle) <= begin ? p : past) = middle;
  }
  for (std::size_t q = p + 1 + begin - pairs_before(n, p); count > 0; q = ++p + 1) {
    const std::size_t run = std::min(count, n - q);
    if (end == 0) std::fill_n(out, run, static_cast<std::uint32_t>(offset + p));
    if (end == 1) std::iota(out, out + run, static_cast<std::uint32_t>(offset + q));
    out += run;
    count -= run;
  }
}

// `length` if the step leaves an axis that does not wrap.
std::size_t step_along(std::size_t from, int step, std::size_t length, bool wraps) {
  const std::size_t to = from + step;
  if (to < length) return to;
  return !wraps ? length : step > 0 ? 0 : length - 1;
}

}  // namespace

std::vector<std::size_t> Grid::shape() const {
  if (volume()) return {slices, height(), cols};
  return {rows, cols};
}

std::vector<std::size_t> Grid::place(std::size_t site) const {
  const std::size_t row = site / cols;
  if (volume()) return {row / height(), row % height(), site % cols};
  return {row, site % cols};
}

std::size_t Grid::row_after(std::size_t row, Step step) const {
  if (slices == 1) return step.slices != 0 ? rows : step_along(row, step.rows, rows, wraps_rows());
  const std::size_t down = height();
  const std::size_t slice = step_along(row / down, step.slices, slices, wraps_slices());
  const std::size_t within = step_along(row % down, step.rows, down, wraps_rows());
  return slice == slices || within == down ? rows : slice * down + within;
}

Grid::Origins Grid::origins(int direction) const {
  if (sites() == 0) return {0, 0, 0};
  const Step to = step(direction);
  const std::uint32_t lost_slices = to.slices != 0 && !wraps_slices() ? 1 : 0;
  const std::uint32_t lost_rows = to.rows != 0 && !wraps_rows() ? 1 : 0;
  const std::uint32_t lost_cols = to.cols != 0 && !wraps_cols() ? 1 : 0;
  return {.rows = (slices - lost_slices) * (height() - lost_rows),
          .first_col = to.cols < 0 ? lost_cols : 0,
          .cols = cols - lost_cols,
          .first_row = to.rows < 0 ? lost_rows : 0,
          .per_slice = std::max(height() - lost_rows, 1U),
          .height = height()};
}

std::size_t Grid::edges() const {
  if (every_pair) return pairs_before(sites(), sites());
  std::size_t total = 0;
  for (int direction = 0; direction < directions(); ++direction) total += origins(direction).size();
  return total;
}

void Grid::edge_ends(int end, std::size_t begin, std::size_t count, std::uint32_t offset,
                     std::uint32_t* out) const {
  if (every_pair && count > 1 && edges() > kMostListedPairs) {
    throw NoAnswer(NoAnswer::Reason::unsupported,
                   "this needs a list of the " + format_count(static_cast<double>(edges())) +
                       " pairs of a pairs(...), past the limit of " +
                       format_count(kMostListedPairs) +
                       "; only mean_field does without, for Gaussian kernels");
  }
  if (every_pair) return pair_ends(sites(), end, begin, count, offset, out);
  for (int direction = 0; direction < directions() && count > 0; ++direction) {
    const Origins from = origins(direction);
    const Step to = end == 0 ? Step{0, 0} : step(direction);
    while (begin < from.size() && count > 0) {
      const auto along = static_cast<std::uint32_t>(begin % from.cols);
      const auto row = static_cast<std::uint32_t>(row_after(from.row(begin / from.cols), to));
      const std::uint32_t col = (from.first_col + along + cols + to.cols) % cols;
      const auto run = std::min<std::size_t>({count, from.cols - along, cols - col});
      std::iota(out, out + run, offset + row * cols + col);
      out += run;
      begin += run;
      count -= run;
    }
    begin -= std::min(begin, from.size());
  }
}

}  // namespace sepset
