#include "runtime/grid_kernels/beliefs.hpp"

#include <algorithm>
#include <numeric>

#include "runtime/grid_kernels/layout.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::grids {

double marginal_bytes(const Lattice& lattice, const Task& task) {
  if (task.kind != Task::Kind::marginals) return 0;
  return static_cast<double>(count_variables(task.targets)) * lattice.labels * sizeof(double);
}

void for_each_segment(const Lattice& lattice, const VarRanges& targets,
                      FunctionRef<void(Segment, std::size_t)> visit, const Context& context) {
  const std::size_t cols = lattice.grid.cols;
  const std::size_t grain = 8 * rows_per_task(lattice.labels);
  std::size_t done = 0;
  for (const VarRange& range : targets) {
    const std::size_t first = range.first - lattice.sites.first;
    parallel_for(context, range.count, grain, [&](std::size_t begin, std::size_t end) {
      while (begin < end) {
        const std::size_t col = (first + begin) % cols;
        const std::size_t count = std::min(end - begin, cols - col);
        visit({(first + begin) / cols, col, col + count}, done + begin);
        begin += count;
      }
    });
    done += range.count;
  }
}

Buffer<double> read_marginals(const Lattice& lattice, const VarRanges& targets, BeliefReader read,
                              const Context& context) {
  Buffer<double> marginals(count_variables(targets) * lattice.labels);
  const auto fill = [&](Segment segment, std::size_t index) {
    read(segment, &marginals[index * lattice.labels]);
  };
  for_each_segment(lattice, targets, fill, context);
  return marginals;
}

double sum_over_rows(const Lattice& lattice, FunctionRef<double(std::size_t)> term,
                     const Context& context) {
  std::vector<double> terms(lattice.grid.rows);
  const auto compute = [&](std::size_t row) { terms[row] = term(row); };
  for_each_row(terms.size(), std::size_t{lattice.grid.cols} * lattice.labels, compute, context);
  return std::accumulate(terms.begin(), terms.end(), 0.0);
}

EdgeBeliefs::EdgeBeliefs(const Lattice& lattice, std::size_t row, BeliefReader read)
    : labels_(lattice.labels), first_(row * lattice.grid.cols) {
  const Grid& grid = lattice.grid;
  std::vector<std::size_t> rows{row};
  for (int d = 0; d < grid.directions(); ++d) {
    const std::size_t other = grid.row_after(row, grid.step(d));
    if (other == grid.rows) continue;
    const std::size_t place = std::ranges::find(rows, other) - rows.begin();
    if (place == rows.size()) rows.push_back(other);
    shifts_[d] = (other - place) * grid.cols;
  }
  beliefs_.resize(rows.size() * grid.cols * labels_);
  for (std::size_t place = 0; place < rows.size(); ++place) {
    read({rows[place], 0, grid.cols}, &beliefs_[place * grid.cols * labels_]);
  }
}

}  // namespace sepset::grids
