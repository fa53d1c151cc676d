#include "runtime/sparse/front_kernels.hpp"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/sparse/front_kernels.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h has to come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sepset::sparse::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using std::size_t;
using Tag = hn::CappedTag<double, 8>;

constexpr size_t kLanes = hn::MaxLanes(Tag());
constexpr size_t kTileRows = 3 * kLanes;
constexpr size_t kTileColumns = 4;
constexpr size_t kDepth = 128;  // of the rows that are kept in the first cache
constexpr size_t kNarrow = 4;   // columns that are worked on one by one
constexpr size_t kLongProduct = 1U << 24;

struct View {
  const double* data;
  size_t down;
  size_t across;

  double operator()(size_t i, size_t j) const { return data[i * down + j * across]; }
  [[nodiscard]] View from(size_t i, size_t j) const {
    return {data + i * down + j * across, down, across};
  }
  [[nodiscard]] View transposed() const { return {data, across, down}; }
};

// C -= A diag(scales) B, where A is rows by depth. With `lower`, the upper triangle may be skipped.
struct Product {
  size_t rows, columns, depth;
  View a, b;
  double* c;
  size_t stride;
  const double* scales = nullptr;  // along a diagonal with A's strides
  bool lower = false;
};

template <size_t kVectors>
HWY_INLINE void subtract_tile(const double* packed, View b, size_t depth, size_t rows,
                              size_t columns, double* c, size_t stride) {
  const Tag tag;
  std::array<const double*, kTileColumns> from{};
  for (size_t j = 0; j < kTileColumns; ++j) from[j] = b.from(0, std::min(j, columns - 1)).data;
  std::array<hn::Vec<Tag>, kVectors * kTileColumns> sums;
  for (auto& sum : sums) sum = hn::Zero(tag);
  for (size_t k = 0; k < depth; ++k) {
    for (size_t j = 0; j < kTileColumns; ++j) {
      const auto factor = hn::Set(tag, from[j][k * b.down]);
      for (size_t v = 0; v < kVectors; ++v) {
        auto& sum = sums[j * kVectors + v];
        sum = hn::MulAdd(hn::Load(tag, packed + k * kTileRows + v * kLanes), factor, sum);
      }
    }
  }
  if (rows == kVectors * kLanes && columns == kTileColumns) {
    for (size_t j = 0; j < kTileColumns; ++j) {
      for (size_t v = 0; v < kVectors; ++v) {
        double* const at = c + j * stride + v * kLanes;
        hn::StoreU(hn::Sub(hn::LoadU(tag, at), sums[j * kVectors + v]), tag, at);
      }
    }
    return;
  }
  HWY_ALIGN std::array<double, kVectors * kLanes * kTileColumns> tile;
  for (size_t s = 0; s < sums.size(); ++s) hn::Store(sums[s], tag, &tile[s * kLanes]);
  for (size_t j = 0; j < columns; ++j) {
    for (size_t i = 0; i < rows; ++i) c[j * stride + i] -= tile[j * kVectors * kLanes + i];
  }
}

void pack(const Product& p, size_t top, size_t rows, size_t begin, size_t depth, double* packed) {
  const Tag tag;
  for (size_t k = 0; k < depth; ++k) {
    const double scale = p.scales == nullptr ? 1 : p.scales[(begin + k) * (p.a.across + 1)];
    const View column = p.a.from(top, begin + k);
    double* const out = packed + k * kTileRows;
    size_t i = 0;
    for (; column.down == 1 && i + kLanes <= rows; i += kLanes)
      hn::Store(hn::Mul(hn::LoadU(tag, column.data + i), hn::Set(tag, scale)), tag, out + i);
    if (rows % kLanes != 0) hn::Store(hn::Zero(tag), tag, out + rows / kLanes * kLanes);
    for (; i < rows; ++i) out[i] = scale * column(i, 0);
  }
}

void subtract(const Product& p, const Context& context) {
  HWY_ALIGN std::array<double, kTileRows * kDepth> packed;
  for (size_t begin = 0; begin < p.depth; begin += kDepth) {
    if (p.rows * p.columns * p.depth > kLongProduct) context.throw_if_stopped();
    const size_t depth = std::min(kDepth, p.depth - begin);
    for (size_t top = 0; top < p.rows; top += kTileRows) {
      const size_t rows = std::min(kTileRows, p.rows - top);
      pack(p, top, rows, begin, depth, packed.data());
      const size_t end = p.lower ? std::min(p.columns, top + rows) : p.columns;
      for (size_t left = 0; left < end; left += kTileColumns) {
        const size_t columns = std::min(kTileColumns, p.columns - left);
        const View b = p.b.from(begin, left);
        double* const c = p.c + left * p.stride + top;
        if (rows > 2 * kLanes) {
          subtract_tile<3>(packed.data(), b, depth, rows, columns, c, p.stride);
        } else if (rows > kLanes) {
          subtract_tile<2>(packed.data(), b, depth, rows, columns, c, p.stride);
        } else {
          subtract_tile<1>(packed.data(), b, depth, rows, columns, c, p.stride);
        }
      }
    }
  }
}

HWY_INLINE void subtract_multiple(double* HWY_RESTRICT to, const double* HWY_RESTRICT from,
                                  double factor, size_t size) {
  for (size_t i = 0; i < size; ++i) to[i] -= factor * from[i];
}

size_t middle_of(size_t begin, size_t end) {
  return begin + (end - begin + kNarrow) / (2 * kNarrow) * kNarrow;
}

// Columns [begin, end), which have had the shares of those before. D stays on the diagonal.
void eliminate_columns(Panel panel, double* entries, size_t begin, size_t end, Pivots& pivots,
                       const Context& context) {
  const size_t height = panel.height;
  if (end - begin > kNarrow) {
    const size_t middle = middle_of(begin, end);
    eliminate_columns(panel, entries, begin, middle, pivots, context);
    const View done = View{entries, 1, height}.from(middle, begin);
    subtract({height - middle, end - middle, middle - begin, done, done.transposed(),
              entries + middle * (height + 1), height, entries + begin * (height + 1), true},
             context);
    eliminate_columns(panel, entries, middle, end, pivots, context);
    return;
  }
  for (size_t j = begin; j < end; ++j) {
    double* const column = entries + j * height;
    const double reciprocal = pivots.take(static_cast<Index>(panel.first + j), column[j]);
    for (size_t k = j + 1; k < end; ++k)
      subtract_multiple(entries + k * (height + 1), column + k, column[k] * reciprocal, height - k);
    for (size_t i = j + 1; i < height; ++i) column[i] *= reciprocal;
  }
}

void eliminate_kernel(Panel panel, double* entries, double* update, Pivots& pivots,
                      const Context& context) {
  eliminate_columns(panel, entries, 0, panel.width, pivots, context);
  const View lower{entries + panel.width, 1, panel.height};
  subtract({panel.below(), panel.below(), panel.width, lower, lower.transposed(), update,
            panel.below(), entries, true},
           context);
}

// Z L = D^-1 in the lower triangle, solved for Z by halves.
struct Inversion {
  View l;
  const double* reciprocals;
  double* z;
  size_t height;
  const Context& context;

  [[nodiscard]] View view(size_t i, size_t j) const { return {z + j * height + i, 1, height}; }

  // Z[rows, columns] becomes Z[rows, columns] L[columns, columns]^-1.
  void divide(size_t top, size_t bottom, size_t begin, size_t end) const {
    if (end - begin <= kNarrow) {
      for (size_t j = end; j-- > begin;) {
        for (size_t k = j + 1; k < end; ++k)
          subtract_multiple(z + j * height + top, z + k * height + top, l(k, j), bottom - top);
      }
      return;
    }
    const size_t middle = middle_of(begin, end);
    divide(top, bottom, middle, end);
    subtract({bottom - top, middle - begin, end - middle, view(top, middle), l.from(middle, begin),
              z + begin * height + top, height},
             context);
    divide(top, bottom, begin, middle);
  }

  // The square [middle, end) is done, and the columns [begin, middle) hold the shares of the rows
  // past `end`. Completes the square [begin, end).
  void extend(size_t begin, size_t middle, size_t end) const {
    const size_t width = middle - begin;
    const size_t below = end - middle;
    subtract({below, width, below, view(middle, middle), l.from(middle, begin),
              z + begin * height + middle, height},
             context);
    divide(middle, end, begin, middle);
    for (size_t i = middle; i < end; ++i) {
      for (size_t j = begin; j < middle; ++j) z[i * height + j] = z[j * height + i];
    }
    subtract({width, width, below, view(begin, middle), l.from(middle, begin),
              z + begin * (height + 1), height, nullptr, true},
             context);
    complete(begin, middle);
  }

  void complete(size_t begin, size_t end) const {
    if (end - begin > kNarrow) {
      complete(middle_of(begin, end), end);
      extend(begin, middle_of(begin, end), end);
      return;
    }
    for (size_t j = end; j-- > begin;) {
      z[j * (height + 1)] += reciprocals[j];
      for (size_t i = end; i-- > j;) {
        double sum = z[j * height + i];
        for (size_t k = j + 1; k < end; ++k) sum -= z[k * height + i] * l(k, j);
        z[j * height + i] = z[i * height + j] = sum;
      }
    }
  }
};

void invert_kernel(Panel panel, const double* entries, const double* reciprocals, double* inverse,
                   const Context& context) {
  const size_t height = panel.height;
  std::fill_n(inverse, panel.width * height, 0.0);
  Inversion{{entries, 1, height}, reciprocals + panel.first, inverse, height, context}.extend(
      0, panel.width, height);
}

}  // namespace
}  // namespace sepset::sparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sepset::sparse {

HWY_EXPORT(eliminate_kernel);
HWY_EXPORT(invert_kernel);

void eliminate_front(Panel panel, double* entries, double* update, Pivots& pivots,
                     const Context& context) {
  HWY_DYNAMIC_DISPATCH(eliminate_kernel)(panel, entries, update, pivots, context);
}

void invert_front(Panel panel, const double* entries, const double* reciprocals, double* inverse,
                  const Context& context) {
  HWY_DYNAMIC_DISPATCH(invert_kernel)(panel, entries, reciprocals, inverse, context);
}

}  // namespace sepset::sparse
#endif
