#include "runtime/sparse/layout.hpp"

namespace sepset::sparse {
namespace {

constexpr Index kRowsBetweenStops = 4096;

// Vectors would only stall on the numbers that the last row has just stored.
constexpr Index kShortRow = 4;

// Calls visit(k) for each k below `size`, which is at most kShortRow.
template <class Visit>
[[gnu::always_inline]] inline void for_few(Index size, Visit visit) {
  if (size > 0) visit(0);
  if (size > 1) visit(1);
  if (size > 2) visit(2);
  if (size > 3) visit(3);
}

template <class Real>
[[gnu::always_inline]] inline Real less_dot(Real start, const Real* a, const Real* b, Index size) {
  if (size > kShortRow) return start - dot(a, b, size);
  for_few(size, [&](Index k) { start -= a[k] * b[k]; });
  return start;
}

template <class Visit>
void for_each_entry(const SymmetricMatrix& pattern, std::span<const Index> positions, Visit visit) {
  for (Index column = 0; column < pattern.size(); ++column) {
    const Index a = positions[column];
    for (Index e = pattern.starts[column]; e < pattern.starts[column + 1]; ++e) {
      const Index b = positions[pattern.rows[e]];
      visit(e, std::max(a, b), std::min(a, b));
    }
  }
}

class Skyline final : public Layout {
 public:
  // each_entry(positions, visit) calls visit(_, i, j) for the entries, by their positions.
  template <class EachEntry>
  Skyline(Buffer<Index> order, EachEntry each_entry)
      : size_(static_cast<Index>(order.size())), firsts_(size_) {
    positions = std::move(order);
    std::iota(firsts_.begin(), firsts_.end(), 0);
    each_entry(positions,
               [&](std::size_t, Index i, Index j) { firsts_[i] = std::min(firsts_[i], j); });
    // First it counts the rows that open in each column.
    diagonal.assign(size_, 0);
    for (const Index first : firsts_) ++diagonal[first];
    Index stored = 0;         // wraps only in a layout that is refused
    std::int64_t height = 0;  // of a column, with its diagonal
    std::int64_t heights = 0;
    double squares = 0;
    for (Index j = 0; j < size_; ++j, --height) {
      height += diagonal[j];
      stored += j - firsts_[j];
      diagonal[j] = stored++;
      heights += height;
      tallest_ = std::max(tallest_, height);
      squares += static_cast<double>(height) * static_cast<double>(height);
    }
    entries = static_cast<double>(heights);
    work = 4.0 * size_ + 2 * entries + 0.08 * squares;
  }

  [[nodiscard]] std::string_view name() const override { return "banded"; }

  Buffer<Index> prepare(const SymmetricMatrix& pattern) override {
    Buffer<Index> places(pattern.rows.size());
    for_each_entry(pattern, positions, [&](Index e, Index i, Index j) { places[e] = base(i) + j; });
    return places;
  }

  void eliminate(double* matrix, Pivots& pivots, const Context& context) const override {
    eliminate_rows(matrix, pivots, context, [&](Index j) { return pivots.reciprocals[j]; });
  }

  void eliminate_doubled(Doubled* matrix, Pivots& pivots, const Context& context) const override {
    eliminate_rows(matrix, pivots, context, [&](Index j) {
      return pivots.reciprocals[j] == 0 ? 0 : 1 / matrix[diagonal[j]];
    });
  }

  // In both passes the next row waits for this one's result, so that stays in a register.
  void forward(const double* factor, double* x) const override {
    double last = 0;
    for (Index i = 0; i < size_; ++i) {
      const double* const row = factor + base(i);
      const Index first = firsts_[i];
      x[i] = last = first == i
                        ? x[i]
                        : less_dot(x[i], row + first, x + first, i - first - 1) - row[i - 1] * last;
    }
  }

  void backward(const double* factor, double* x) const override {
    double share = 0;  // of the row below
    for (Index i = size_; i-- > 0;) {
      const double* const row = factor + base(i);
      const double known = x[i] -= share;
      const std::size_t first = firsts_[i];
      share = 0;
      if (known == 0 || first == i) continue;
      share = row[i - 1] * known;
      if (i - first - 1 <= kShortRow) {
        for_few(i - firsts_[i] - 1, [&](Index k) { x[first + k] -= row[first + k] * known; });
      } else {
        for (std::size_t j = first; j + 1 < i; ++j) x[j] -= row[j] * known;
      }
    }
  }

  void invert(double* factor, const double* reciprocals, const Context& context) const override {
    struct Below {
      Index row;
      double* entries;
      double factor;
      double inverse;
    };
    Buffer<Below> rows(tallest_);
    std::span<Below> column(rows.data(), 0);  // descending
    for (Index j = size_; j-- > 0;) {
      if ((j + 1) % kRowsBetweenStops == 0) context.throw_if_stopped();
      for (Below& a : column) {
        a.factor = a.entries[j];
        double sum = a.entries[a.row] * a.factor;
        for (Below* b = column.data(); b != &a; ++b) {
          const double between = b->entries[a.row];
          sum += between * b->factor;
          b->inverse -= between * a.factor;
        }
        a.inverse = -sum;
      }
      double own = reciprocals[j];
      std::size_t kept = 0;
      for (const Below& a : column) {
        own -= a.factor * a.inverse;
        a.entries[j] = a.inverse;
        if (firsts_[a.row] < j) column[kept++] = a;
      }
      factor[diagonal[j]] = own;
      if (firsts_[j] < j) rows[kept++] = {j, factor + base(j), 0, 0};
      column = {rows.data(), kept};
    }
  }

 private:
  template <class Real, class Reciprocal>
  void eliminate_rows(Real* matrix, Pivots& pivots, const Context& context,
                      Reciprocal reciprocal) const {
    for (Index i = 0; i < size_; ++i) {
      Real* const row = matrix + base(i);
      const Index first = firsts_[i];
      if ((i + 1) % kRowsBetweenStops == 0 || i - first > kRowsBetweenStops / 8)
        context.throw_if_stopped();
      for (Index j = first + 1; j < i; ++j) {
        const Index from = std::max(first, firsts_[j]);
        row[j] = less_dot(row[j], row + from, matrix + base(j) + from, j - from);
      }
      Real pivot = row[i];
      const auto scale = [&](Index k) {
        const Real scaled = row[first + k] * reciprocal(first + k);
        pivot -= scaled * row[first + k];
        row[first + k] = scaled;
      };
      for_few(i - first, scale);
      for (Index k = kShortRow; k < i - first; ++k) scale(k);
      pivots.take(i, static_cast<double>(row[i] = pivot));
    }
  }

  // Entry (i, j) is at base(i) + j.
  [[nodiscard]] Index base(Index i) const { return diagonal[i] - i; }

  Index size_;
  std::int64_t tallest_ = 0;
  Buffer<Index> firsts_;  // each row's first column
};

}  // namespace

std::unique_ptr<Layout> skyline_layout(const SymmetricMatrix& pattern, Buffer<Index> positions) {
  return std::make_unique<Skyline>(
      std::move(positions),
      [&](std::span<const Index> at, auto visit) { for_each_entry(pattern, at, visit); });
}

std::unique_ptr<Layout> skyline_layout(EachBatch each_batch, Buffer<Index> positions) {
  return std::make_unique<Skyline>(
      std::move(positions), [&](std::span<const Index> at, auto visit) {
        each_batch([&](const Batch& batch) { for_each_placed(batch, at, visit); });
      });
}

}  // namespace sepset::sparse
