#pragma once

#include <algorithm>
#include <span>

#include "runtime/sparse/multigrid_kernels.hpp"
#include "runtime/sparse/stencil.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::sparse {

using Site = Grid::Step;
constexpr Site plus(Site a, Site b) { return {a.rows + b.rows, a.cols + b.cols}; }

// A grid as four planes, by the parity of row and column, so that the sites of one colour, their
// neighbours in any direction and the coarser grid are all runs of memory. Two rings of ghosts
// around the grid hold zeros, or copies where it wraps.
struct ParityLayout {
  // The first two are red, and the others black.
  static constexpr std::array<Site, 4> kColours{{{0, 0}, {1, 1}, {0, 1}, {1, 0}}};

  template <class T>
  explicit ParityLayout(const StencilOf<T>& shape)
      : rows(shape.rows),
        cols(shape.cols),
        wraps_rows(shape.wraps_rows),
        wraps_cols(shape.wraps_cols),
        pitch(static_cast<std::size_t>((cols + 1) / 2 + 1 + kWidestRun) / kWidestRun * kWidestRun),
        plane(pitch * ((rows + 1) / 2 + 2) + std::size_t{2} * kWidestRun) {}

  [[nodiscard]] std::size_t size() const { return 4 * plane; }
  [[nodiscard]] std::size_t offset(Site site) const {
    return ((site.rows & 1) * 2 + (site.cols & 1)) * plane + ((site.rows >> 1) + 1) * pitch +
           ((site.cols >> 1) + kWidestRun);
  }
  // The layout of one of its rows.
  [[nodiscard]] ParityLayout strip() const {
    ParityLayout one = *this;
    one.rows = 1;
    one.wraps_rows = false;
    one.plane = 3 * pitch + std::size_t{2} * kWidestRun;
    return one;
  }
  // How many rows and columns have the colour.
  [[nodiscard]] Site extent(Site colour) const {
    return {(rows + 1 - colour.rows) / 2, (cols + 1 - colour.cols) / 2};
  }
  // Whether two sites of one colour meet, across the seam.
  [[nodiscard]] bool has_odd_period() const {
    return (wraps_rows && rows % 2 == 1) || (wraps_cols && cols % 2 == 1);
  }

  // Calls visit(i) for each site of the colour, which lies at offset(colour) + i.
  template <class Visit>
  void for_each(Site colour, Visit visit) const {
    const Site count = extent(colour);
    for (std::size_t row = 0; row < count.rows * pitch; row += pitch) {
      for (std::size_t i = row; i < row + count.cols; ++i) visit(i);
    }
  }

  template <class T>
  void fill_ghosts(T* values) const {
    for (int row = 0; wraps_cols && row < rows; ++row) {
      for (const int col : {-2, -1, cols, cols + 1})
        values[offset({row, col})] = values[offset({row, (col + cols) % cols})];
    }
    if (!wraps_rows) return;
    for (const int row : {-2, -1, rows, rows + 1}) {
      for (const int col : {-2, -1}) {
        std::copy_n(values + offset({(row + rows) % rows, col}), (cols + 1) / 2 + 2,
                    values + offset({row, col}));
      }
    }
  }

  // From and to an array that is stored row by row.
  template <class From, class To>
  void split(const From* from, std::size_t stride, To* to, From scale = 1) const {
    for (int row = 0; row < rows; ++row, from += stride) {
      To* const even = to + offset({row, 0});
      To* const odd = to + offset({row, 1});
      for (std::ptrdiff_t j = 0; j < cols / 2; ++j) {
        even[j] = static_cast<To>(from[2 * j] * scale);
        odd[j] = static_cast<To>(from[2 * j + 1] * scale);
      }
      if (cols % 2 == 1) even[cols / 2] = static_cast<To>(from[cols - 1] * scale);
    }
  }
  // With a margin of 1, the first ghosts below and to the right come too.
  template <class From, class To>
  void merge(const From* from, To* to, std::size_t stride, int margin = 0) const {
    const int width = cols + margin;
    for (int row = 0; row < rows + margin; ++row, to += stride) {
      const From* const even = from + offset({row, 0});
      const From* const odd = from + offset({row, 1});
      for (std::ptrdiff_t j = 0; j < width / 2; ++j) {
        to[2 * j] = even[j];
        to[2 * j + 1] = odd[j];
      }
      if (width % 2 == 1) to[width - 1] = even[width / 2];
    }
  }

  // Over the sites of one colour.
  template <class T>
  [[nodiscard]] Pass<T> pass(Site colour, T* out) const {
    return {.out = out, .rows = extent(colour).rows, .cols = extent(colour).cols};
  }
  // How many rows of a plane are one piece of work.
  [[nodiscard]] std::size_t band() const { return (1U << 13) / pitch + 1; }
  // A band of rows at a time, so a pass may read what another writes only in the same place.
  template <class Kind>
  void run(const std::vector<Kind>& passes, const Context& context) const {
    parallel_for(context, (rows + 1) / 2, band(), [&](std::size_t from, std::size_t to) {
      for (const Kind& one : passes)
        run_rows(one, pitch, static_cast<int>(from), std::min(static_cast<int>(to), one.rows));
    });
  }

  int rows;
  int cols;
  bool wraps_rows;
  bool wraps_cols;
  std::size_t pitch;
  std::size_t plane;
};

// The steps to a site itself and to its eight neighbours.
inline constexpr std::array<Site, 9> kAround{
    {{0, 0}, {0, 1}, {1, 0}, {1, 1}, {1, -1}, {0, -1}, {-1, 0}, {-1, -1}, {-1, 1}}};

// A stencil whose arrays are in a ParityLayout, with their ghosts. An array of couplings whose rows
// are all alike may be just one, as a strip. It then lacks the zeros of the steps past the top and
// the bottom, where a vector's ghosts are 0 anyway.
template <class T>
struct SplitStencil : StencilOf<T> {
  // Without entries.
  template <class U>
  explicit SplitStencil(const StencilOf<U>& shape)
      : StencilOf<T>(shape.rows, shape.cols, shape.layers), layout(shape) {
    this->wraps_rows = shape.wraps_rows;
    this->wraps_cols = shape.wraps_cols;
  }

  // Those between layer a at the sites of the colour of `from`, from there on, and layer b at
  // kAround[k] from them. Null for zeros.
  [[nodiscard]] Coefficients<T> entries(std::size_t a, std::size_t b, Site from,
                                        std::size_t k) const {
    constexpr std::size_t kForward = 4;
    const bool mirrored = k > kForward || (k == 0 && a < b);
    const Buffer<T>& array =
        mirrored ? this->at(b, a, k == 0 ? 0 : k - kForward) : this->at(a, b, k);
    if (array.empty()) return {};
    const Site site = mirrored ? plus(from, kAround[k]) : from;
    if (array.size() == layout.size()) return {&array[layout.offset(site)]};
    return {&array[layout.strip().offset({0, site.cols})], 0};
  }

  // Those of (A x) for one layer and colour, for the steps k that are `wanted`.
  template <class Wanted>
  [[nodiscard]] auto products(std::size_t a, Site colour, const float* x, Wanted wanted) const {
    std::vector<Product<T>> found;
    for (std::size_t b = 0; b < this->layers; ++b) {
      for (std::size_t k = 0; k < kAround.size(); ++k) {
        const Coefficients<T> values = entries(a, b, colour, k);
        if (values.data == nullptr || !wanted(k)) continue;
        found.push_back({values, x + b * layout.size() + layout.offset(plus(colour, kAround[k]))});
      }
    }
    return found;
  }

  ParityLayout layout;
};

}  // namespace sepset::sparse
