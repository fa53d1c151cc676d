#include <vector>

#include "runtime/sparse/layout.hpp"

namespace sepset::sparse {
namespace {

constexpr Index kRowsBetweenStops = 4096;

class Skyline final : public Layout {
 public:
  Skyline(const SymmetricMatrix& pattern, Buffer<Index> order)
      : size_(pattern.size()), firsts_(size_) {
    positions = std::move(order);
    std::iota(firsts_.begin(), firsts_.end(), 0);
    for_each_entry(pattern, [&](Index, Index i, Index j) { firsts_[i] = std::min(firsts_[i], j); });
    Buffer<Index> opened(size_, 0);
    for (const Index first : firsts_) ++opened[first];
    double height = 0;  // of a column, with its diagonal
    for (Index j = 0; j < size_; ++j, --height) {
      height += opened[j];
      entries += height;
      work += 4 + height * (2 + 0.08 * height);
    }
  }

  [[nodiscard]] std::string_view name() const override { return "banded"; }

  Buffer<Index> prepare(const SymmetricMatrix& pattern) override {
    bases_.resize(size_);
    for (Index i = 0, start = 0; i < size_; ++i) {
      bases_[i] = start - firsts_[i];
      start += i - firsts_[i] + 1;
    }
    Buffer<Index> places(pattern.rows.size());
    for_each_entry(pattern, [&](Index e, Index i, Index j) { places[e] = bases_[i] + j; });
    return places;
  }

  void eliminate(double* matrix, Pivots& pivots, const Context& context) const override {
    eliminate_rows(matrix, pivots, context, [&](Index j) { return pivots.reciprocals[j]; });
  }

  void eliminate_doubled(Doubled* matrix, Pivots& pivots, const Context& context) const override {
    eliminate_rows(matrix, pivots, context, [&](Index j) {
      return pivots.reciprocals[j] == 0 ? 0 : 1 / matrix[bases_[j] + j];
    });
  }

  void forward(const double* factor, double* x) const override {
    for (Index i = 0; i < size_; ++i) {
      const Index first = firsts_[i];
      x[i] -= dot(factor + bases_[i] + first, x + first, i - first);
    }
  }

  void backward(const double* factor, double* x) const override {
    for (Index i = size_; i-- > 0;) {
      const double* const row = factor + bases_[i];
      const double known = x[i];
      if (known == 0) continue;
      for (std::size_t j = firsts_[i]; j < i; ++j) x[j] -= row[j] * known;
    }
  }

  void invert(double* factor, const double* reciprocals, const Context& context) const override {
    struct Below {
      Index row;
      double* entries;
      double factor;
      double inverse;
    };
    std::vector<Below> column;  // descending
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
      double diagonal = reciprocals[j];
      std::size_t kept = 0;
      for (const Below& a : column) {
        diagonal -= a.factor * a.inverse;
        a.entries[j] = a.inverse;
        if (firsts_[a.row] < j) column[kept++] = a;
      }
      column.resize(kept);
      factor[bases_[j] + j] = diagonal;
      if (firsts_[j] < j) column.push_back({j, factor + bases_[j], 0, 0});
    }
  }

 private:
  template <class Real, class Reciprocal>
  void eliminate_rows(Real* matrix, Pivots& pivots, const Context& context,
                      Reciprocal reciprocal) const {
    for (Index i = 0; i < size_; ++i) {
      Real* const row = matrix + bases_[i];
      const Index first = firsts_[i];
      if ((i + 1) % kRowsBetweenStops == 0 || i - first > kRowsBetweenStops / 8)
        context.throw_if_stopped();
      for (Index j = first + 1; j < i; ++j) {
        const Index from = std::max(first, firsts_[j]);
        row[j] -= dot(row + from, matrix + bases_[j] + from, j - from);
      }
      Real pivot = row[i];
      for (Index j = first; j < i; ++j) {
        const Real scaled = row[j] * reciprocal(j);
        pivot -= scaled * row[j];
        row[j] = scaled;
      }
      pivots.take(i, static_cast<double>(row[i] = pivot));
    }
  }

  template <class Visit>
  void for_each_entry(const SymmetricMatrix& pattern, Visit visit) const {
    for (Index column = 0; column < size_; ++column) {
      const Index a = positions[column];
      for (Index e = pattern.starts[column]; e < pattern.starts[column + 1]; ++e) {
        const Index b = positions[pattern.rows[e]];
        visit(e, std::max(a, b), std::min(a, b));
      }
    }
  }

  Index size_;
  Buffer<Index> firsts_;  // each row's first column
  Buffer<Index> bases_;   // entry (i, j) is at bases_[i] + j
};

}  // namespace

std::unique_ptr<Layout> skyline_layout(const SymmetricMatrix& pattern, Buffer<Index> positions) {
  return std::make_unique<Skyline>(pattern, std::move(positions));
}

}  // namespace sepset::sparse
