#pragma once

#include <algorithm>
#include <deque>
#include <string_view>

#include "runtime/fixed_point.hpp"
#include "runtime/grid_kernels/kernels.hpp"
#include "runtime/grid_kernels/sweep_order.hpp"
#include "runtime/recognition/lattice.hpp"
#include "runtime/support/function_ref.hpp"
#include "runtime/task.hpp"

namespace sepset::grids {

// How a kernel wants its lattice.
struct Encoding {
  bool binary = false;  // one unary plane, the log odds of label 1; else energies of minimum 0
  // Unaries become odds or weights, and a binary kernel's edge weights exp(-weight).
  bool exponential = false;
  double unary_limit = 1e30;  // a larger energy gap acts like this one, or like +inf
  std::size_t depth = 1;      // values per site
  double start = 0;           // of each value
  Schedule schedule = Schedule::sequential;
  double other_bytes = 0;  // what the engine needs besides, to be priced with the field
};

// Whether the rounding of floats of this size could keep the residual above the tolerance.
inline bool needs_double(const FixedPointSettings& settings, double size) {
  return settings.tolerance > 0 && settings.tolerance < 0x1p-24 * std::max(size, 16.0);
}

// A lattice in the kernels' layout, with the values that an engine iterates on.
template <class T>
class Field {
 public:
  Field(const Lattice& lattice, const Encoding& encoding, const Context& context);

  // Passes every site to `update` once, on several threads; returns whether any call returned true.
  // Sequential sweeps take a row's even columns and then its odd ones, down the rows of a band and
  // next time up. A band's runs ask to `measure` until one has returned true.
  bool sweep(FunctionRef<bool(const Run<T>&)> update, bool measure = true);

  // Sweeps until the settings or the context say to stop.
  Summary iterate(typename Kernels<T>::Update update, const FixedPointSettings& settings,
                  std::string_view engine);

  // A row's even (parity 0) or odd columns: column c is at index c / 2.
  [[nodiscard]] Run<T> half_row(std::size_t row, int parity) const {
    return run_at(row, stretches_[parity]);
  }
  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] const Planes<T>& values() const { return values_; }

 private:
  // Some of a half row's sites, from a multiple of kMaxLanes.
  struct Stretch {
    std::size_t offset;
    std::array<std::size_t, kMaxNeighbours> neighbour_offsets;
    std::size_t count;
    std::size_t all_live;
    Buffer<T> live;
  };

  struct alignas(kCacheLine) BandState {
    bool moved;
  };

  // Where a row finds one of its neighbours, and the weights of the edges to it.
  struct Link {
    std::size_t row;
    const T* weights;
  };

  void load_unaries(const Encoding& encoding);
  void load_weights(int direction, bool exponential);
  void load_couplings(bool with_factors);
  void add_stretch(int parity, std::size_t begin, std::size_t end);

  [[nodiscard]] Run<T> run_at(std::size_t row, const Stretch& stretch) const;
  // The new values go to row `into`. Row `later` is fetched into cache. Sets `moved` if they move,
  // and does not look if it is set.
  void update_row(std::size_t row, std::size_t into, std::size_t later,
                  FunctionRef<bool(const Run<T>&)> update, bool& moved);
  void sweep_in_sequence(FunctionRef<bool(const Run<T>&)> update, std::span<BandState> states);
  void sweep_in_parallel(FunctionRef<bool(const Run<T>&)> update, std::span<BandState> states);

  const Lattice& lattice_;
  const Context& context_;
  Layout layout_;
  Schedule schedule_;
  SweepOrder order_;
  std::size_t row_work_;
  Planes<T> unary_;
  Planes<T> values_;  // the grid's rows, the row beyond the border, and the bands' spares
  std::vector<Planes<T>> weights_;
  std::vector<Link> links_;  // by row and neighbour
  std::optional<T> common_weight_;
  std::deque<Coupling<T>> distinct_couplings_;
  std::array<const Coupling<T>*, kMaxNeighbours> couplings_{};
  std::vector<Stretch> stretches_;  // the even columns, the odd ones, and perhaps the last
  bool upward_ = false;
};

}  // namespace sepset::grids
