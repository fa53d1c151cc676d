#include "runtime/grid_kernels/field.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/support/parallel.hpp"

namespace sepset::grids {
namespace {

std::size_t unary_depth(const Lattice& lattice, const Encoding& encoding) {
  return encoding.binary ? 1 : lattice.labels;
}

// The order of the sweeps, once the memory limit is known to allow the field.
SweepOrder price(const Lattice& lattice, const Encoding& encoding, std::size_t number_size,
                 std::size_t link_size, const Context& context) {
  const Layout layout(lattice.grid);
  SweepOrder order(layout, encoding.schedule);
  std::size_t planes = unary_depth(lattice, encoding);
  for (const Lattice::Direction& direction : lattice.directions)
    planes += direction.weights ? 1 : 0;
  const double numbers =
      layout.cells() * static_cast<double>(planes) +
      static_cast<double>(order.stored_rows) * static_cast<double>(encoding.depth * layout.stride);
  const auto links = static_cast<double>(link_size * lattice.grid.rows * lattice.grid.connect);
  context.require_memory(numbers * static_cast<double>(number_size) + links + encoding.other_bytes,
                         "the grid");
  return order;
}

template <class T>
Coupling<T> make_coupling(const Lattice::Direction& direction, bool backward, bool with_factors) {
  const Interaction& v = direction.interaction;
  // Tables are scaled to a largest entry of 1 and weights the other way, so that each fits a
  // float whenever their product does.
  const double size = largest_size(v.table);
  const auto negative = [](double weight) { return weight < 0; };
  Coupling<T> coupling{.form = v.form,
                       .slope = static_cast<T>(v.slope / size),
                       .cap = static_cast<T>(std::min(v.cap, v(0, v.labels - 1)) / size),
                       .truncated = v.cap < kInfinity,
                       .repels = std::ranges::any_of(direction.all_weights(), negative),
                       .reach = v.reach};
  with_factors = with_factors && !direction.weights &&
                 (coupling.repels || v.form == Interaction::Form::general);
  for (State a = 0; a < v.labels; ++a) {
    for (State b = 0; b < v.labels; ++b) {
      const double energy = backward ? v(b, a) : v(a, b);
      coupling.table.push_back(static_cast<T>(energy / size));
      if (with_factors) coupling.factors.push_back(std::exp(-direction.weight * energy));
    }
  }
  return coupling;
}

}  // namespace

template <class T>
Planes<T>::Planes(const Layout& layout, std::size_t rows, std::size_t depth, T fill,
                  const Context& context)
    : layout_(layout), depth_(depth), numbers_(rows * depth * layout.stride), rows_(rows) {
  const std::size_t size = depth * layout.stride;
  // A task fills about a huge page, so that two threads seldom wait on the same one.
  parallel_for(context, rows, 16 * rows_per_task(size), [&](std::size_t begin, std::size_t end) {
    for (std::size_t row = begin; row < end; ++row) {
      rows_[row] = numbers_.data() + row * size;
      std::fill_n(rows_[row], size, fill);
    }
  });
}

template <class T>
Field<T>::Field(const Lattice& lattice, const Encoding& encoding, const Context& context)
    : lattice_(lattice),
      context_(context),
      layout_(lattice.grid),
      schedule_(encoding.schedule),
      order_(price(lattice, encoding, sizeof(T), sizeof(Link), context)),
      row_work_(layout_.stride * std::max(encoding.depth, unary_depth(lattice, encoding))),
      unary_(layout_, lattice.grid.rows, unary_depth(lattice, encoding), 0, context),
      values_(layout_, order_.stored_rows, encoding.depth, static_cast<T>(encoding.start), context),
      links_(std::size_t{lattice.grid.rows} * lattice.grid.connect) {
  load_unaries(encoding);
  for (int d = 0; d < lattice.grid.directions(); ++d) {
    load_weights(d, encoding.binary && encoding.exponential);
  }
  if (!encoding.binary) load_couplings(encoding.exponential);

  // Round a ring of odd length, the last even column is a neighbour of the first.
  const std::size_t cols = lattice.grid.cols;
  const std::size_t evens = (cols + 1) / 2;
  const bool odd_ring =
      lattice.grid.wraps_cols() && cols % 2 == 1 && schedule_ != Schedule::parallel;
  add_stretch(0, 0, odd_ring ? evens - 1 : evens);
  add_stretch(1, 0, cols / 2);
  if (odd_ring) add_stretch(0, evens - 1, evens);
}

template <class T>
void Field<T>::load_unaries(const Encoding& encoding) {
  const auto labels = static_cast<std::size_t>(lattice_.labels);
  const std::size_t cols = layout_.grid.cols;
  const std::size_t size = unary_depth(lattice_, encoding) * layout_.stride;
  const double limit = encoding.unary_limit;
  const auto exponentiate = kernels<T>().exponentiate;
  const auto load_row = [&](std::size_t row) {
    const double* energies = lattice_.unary_at(row * cols);
    for (std::size_t col = 0; col < cols; ++col, energies += labels) {
      T* cell = unary_.row(row) + layout_.position(col);
      if (encoding.binary) {
        *cell = static_cast<T>(std::clamp(energies[0] - energies[1], -limit, limit));
        continue;
      }
      const double lowest = *std::min_element(energies, energies + labels);
      for (std::size_t k = 0; k < labels; ++k) {
        const double gap = energies[k] - lowest;
        const auto energy = static_cast<T>(gap < limit ? gap : kInfinity);
        cell[k * layout_.stride] = encoding.exponential ? -energy : energy;
      }
    }
    if (encoding.exponential) exponentiate({unary_.row(row), size});
  };
  for_each_row(layout_.grid.rows, size, load_row, context_);
}

// With one weight for all edges, a single row stands for every row. One more stands for no edges.
template <class T>
void Field<T>::load_weights(int direction, bool exponential) {
  const Lattice::Direction& edges = lattice_.directions[direction];
  const Grid::Origins from = layout_.grid.origins(direction);
  const std::size_t rows = edges.weights ? layout_.grid.rows : 1;
  const double scale = (exponential ? -1 : 1) * largest_size(edges.interaction.table);
  const Planes<T>& planes = weights_.emplace_back(layout_, rows + 1, 1, T{0}, context_);
  const auto exponentiate = kernels<T>().exponentiate;
  const auto load_row = [&](std::size_t row) {
    for (std::size_t col = from.first_col; row < rows && col < from.first_col + from.cols; ++col) {
      const double weight = edges.weight_at(row * layout_.grid.cols + col);
      planes.row(row)[layout_.position(col)] = static_cast<T>(scale * weight);
    }
    planes.wrap_row(row);
    if (exponential) exponentiate({planes.row(row), layout_.stride});
  };
  for_each_row(rows + 1, layout_.stride, load_row, context_);

  const T weight = planes.row(0)[layout_.position(from.first_col)];
  if (direction == 0) common_weight_ = weight;
  if (edges.weights || common_weight_ != weight) common_weight_.reset();

  const Grid& grid = layout_.grid;
  for (std::size_t row = 0; row < grid.rows; ++row) {
    for (const int n : {2 * direction, 2 * direction + 1}) {
      const std::size_t other = layout_.neighbour_row(row, n);
      const std::size_t origin = std::min(n % 2 == 0 ? row : other, rows - 1);
      links_[row * grid.connect + n] = {other, planes.row(other == grid.rows ? rows : origin)};
    }
  }
}

template <class T>
void Field<T>::load_couplings(bool with_factors) {
  for (int n = 0; n < layout_.grid.connect; ++n) {
    Coupling<T> coupling = make_coupling<T>(lattice_.directions[n / 2], n % 2 == 1, with_factors);
    if (n == 0 || coupling != distinct_couplings_.back()) {
      distinct_couplings_.push_back(std::move(coupling));
    }
    couplings_[n] = &distinct_couplings_.back();
  }
}

template <class T>
void Field<T>::add_stretch(int parity, std::size_t begin, std::size_t end) {
  const std::size_t skip = begin / kMaxLanes * kMaxLanes;
  Stretch stretch{.offset = layout_.position(parity) + skip,
                  .count = end - skip,
                  .all_live = begin == skip ? (end - skip) / kMaxLanes * kMaxLanes : 0,
                  .live = Buffer<T>(layout_.half, 0)};
  std::fill_n(stretch.live.begin() + (begin - skip), end - begin, 1);
  for (int n = 0; n < layout_.grid.connect; ++n) {
    stretch.neighbour_offsets[n] = layout_.position(parity + layout_.step(n).cols) + skip;
  }
  stretches_.push_back(std::move(stretch));
}

template <class T>
Run<T> Field<T>::run_at(std::size_t row, const Stretch& stretch) const {
  Run<T> run;
  run.row = row;
  run.offset = stretch.offset;
  run.count = stretch.count;
  run.all_live = stretch.all_live;
  run.stride = layout_.stride;
  run.labels = lattice_.labels;
  run.neighbours = layout_.grid.connect;
  run.live = stretch.live.data();
  run.unary = unary_.row(row) + run.offset;
  run.old = run.next = values_.row(row) + run.offset;
  run.common_weight = common_weight_;
  run.couplings = couplings_.data();
  const Link* links = &links_[row * run.neighbours];
  for (int n = 0; n < run.neighbours; ++n) {
    const std::size_t offset = stretch.neighbour_offsets[n];
    run.other[n] = values_.row(links[n].row) + offset;
    run.weight[n] = links[n].weights + (n % 2 == 0 ? run.offset : offset);
  }
  return run;
}

template <class T>
void Field<T>::update_row(std::size_t row, std::size_t into, std::size_t later,
                          FunctionRef<bool(const Run<T>&)> update, bool& moved) {
  for (const Stretch& stretch : stretches_) {
    Run<T> run = run_at(row, stretch);
    run.measure = !moved;
    run.next = values_.row(into) + run.offset;
    run.later_row = later;
    run.later_unary = unary_.row(later) + run.offset;
    run.later_values = values_.row(later) + run.offset;
    moved = update(run) || moved;
    values_.wrap_row(into);
  }
}

template <class T>
bool Field<T>::sweep(FunctionRef<bool(const Run<T>&)> update, bool measure) {
  std::vector<BandState> states(order_.bands.size(), {.moved = !measure});
  if (schedule_ == Schedule::parallel) {
    sweep_in_parallel(update, states);
  } else {
    sweep_in_sequence(update, states);
  }
  return std::ranges::any_of(states, &BandState::moved);
}

// The seams wait until the other rows are done, and so keep the bands apart.
template <class T>
void Field<T>::sweep_in_sequence(FunctionRef<bool(const Run<T>&)> update,
                                 std::span<BandState> states) {
  for (const auto part : {&SweepOrder::Band::rows, &SweepOrder::Band::seam}) {
    const auto update_band = [&](std::size_t b) {
      const std::vector<std::uint32_t>& rows = order_.bands[b].*part;
      const std::size_t last = rows.size() - 1;
      const auto row_at = [&](std::size_t k) { return rows[upward_ ? last - k : k]; };
      for (std::size_t k = 0; k < rows.size(); ++k) {
        const std::size_t later = row_at(std::min(k + order_.bands[b].lag + 1, last));
        update_row(row_at(k), row_at(k), later, update, states[b].moved);
      }
    };
    const std::size_t work = row_work_ * ((order_.bands[0].*part).size() + 1);
    for_each_row(states.size(), work, update_band, context_);
  }
  upward_ = !upward_;
}

// A new row goes to a spare, and is swapped in once no site needs the old one, which becomes the
// next spare while it is still in cache. A second copy of the grid would double the memory traffic.
template <class T>
void Field<T>::sweep_in_parallel(FunctionRef<bool(const Run<T>&)> update,
                                 std::span<BandState> states) {
  const auto update_band = [&](std::size_t b) {
    const auto& [rows, seam, lag] = order_.bands[b];
    for (std::size_t k = 0; k < rows.size() + lag; ++k) {
      if (k < rows.size()) {
        const std::size_t later = rows[std::min(k + lag + 1, rows.size() - 1)];
        update_row(rows[k], order_.spare[rows[k]], later, update, states[b].moved);
      }
      if (k >= lag && !order_.waits(rows[k - lag])) {
        values_.swap_rows(rows[k - lag], order_.spare[rows[k - lag]]);
      }
    }
  };
  for_each_row(states.size(), row_work_ * order_.bands[0].rows.size(), update_band, context_);
  for (const SweepOrder::Band& band : order_.bands) {
    for (const std::size_t row : band.seam) values_.swap_rows(row, order_.spare[row]);
  }
}

template <class T>
Summary Field<T>::iterate(typename Kernels<T>::Update update, const FixedPointSettings& settings,
                          std::string_view engine) {
  std::size_t begun = 0;
  const auto iteration = [&](double damping) -> std::optional<double> {
    if (context_.should_stop()) return std::nullopt;
    const Relaxation<T> relaxation{static_cast<T>(damping), static_cast<T>(settings.threshold())};
    const bool measure = ++begun == settings.iterations || settings.tolerance > 0;
    // A kernel only says whether the residual reaches the threshold.
    const auto relax = [&](const Run<T>& run) { return update(run, relaxation); };
    return sweep(relax, measure) ? kInfinity : 0;
  };
  return iterate_to_fixed_point(settings, engine, iteration, context_);
}

template class Planes<float>;
template class Planes<double>;
template class Field<float>;
template class Field<double>;

}  // namespace sepset::grids
