#pragma once

#include <array>
#include <limits>
#include <memory>
#include <span>
#include <string_view>

#include "runtime/sparse/doubled.hpp"
#include "runtime/sparse/matrix.hpp"

namespace sepset::sparse {

template <class Real>
Real dot(const Real* a, const Real* b, Index size) {
  Real sum = 0;
  Index k = 0;
  if (size >= 8) {
    std::array<Real, 8> parts{};
    for (; k + 8 <= size; k += 8) {
      for (Index j = 0; j < 8; ++j) parts[j] += a[k + j] * b[k + j];
    }
    sum = ((parts[0] + parts[4]) + (parts[2] + parts[6])) +
          ((parts[1] + parts[5]) + (parts[3] + parts[7]));
  }
  for (const Index end = k + size % 8; k < end; ++k) sum += a[k] * b[k];
  return sum;
}

// D of L D L', as it is found.
struct Pivots {
  // Until its turn, a row has here the bound that its pivot must pass: from below if that is
  // negative, as it is for a constraint. One that does not gets 0, which takes the row out.
  double* reciprocals;
  Index failed = kNone;  // the first such row that is no constraint

  double take(Index row, double pivot) {
    const double bound = reciprocals[row];
    if (bound >= 0 ? pivot > bound && pivot <= std::numeric_limits<double>::max() : pivot < bound)
      return reciprocals[row] = 1 / pivot;
    if (bound >= 0) failed = std::min(failed, row);
    return reciprocals[row] = 0;
  }
};

// An order of elimination, a way to store L, and the passes over it. Rows are counted in that
// order. It is priced when made, and takes memory in proportion to L only in `prepare`.
class Layout {
 public:
  Layout() = default;
  Layout(const Layout&) = delete;
  Layout& operator=(const Layout&) = delete;
  virtual ~Layout() = default;

  Buffer<Index> positions;  // of each row of the matrix
  Buffer<Index> diagonal;   // where its entries are stored, by position
  double entries = 0;
  double scratch = 0;  // doubles
  double work = 0;     // of `eliminate`, in about nanoseconds

  [[nodiscard]] virtual std::string_view name() const = 0;
  // Where each entry of the matrix is stored. A skyline has entry (i, j) at diagonal[i] - (i - j).
  virtual Buffer<Index> prepare(const SymmetricMatrix& pattern) = 0;

  // The matrix becomes L, whose diagonal of ones is implied.
  virtual void eliminate(double* matrix, Pivots& pivots, const Context& context) const = 0;
  // Only a skyline can.
  virtual void eliminate_doubled(Doubled* /*matrix*/, Pivots& pivots,
                                 const Context& /*context*/) const {
    pivots.failed = 0;
  }
  virtual void forward(const double* factor, double* x) const = 0;   // x becomes L^-1 x
  virtual void backward(const double* factor, double* x) const = 0;  // x becomes L'^-1 x
  // L becomes the same entries of Z = A^-1, by Z = D^-1 L^-1 + (I - L') Z (Takahashi, Fagan and
  // Chen 1973).
  virtual void invert(double* factor, const double* reciprocals, const Context& context) const = 0;
};

// Each row from its first entry to the diagonal: for chains, arrows and small blocks.
std::unique_ptr<Layout> skyline_layout(const SymmetricMatrix& pattern, Buffer<Index> positions);
// The same, which needs no `prepare`.
std::unique_ptr<Layout> skyline_layout(EachBatch each_batch, Buffer<Index> positions);
// Calls visit(k, i, j) with the positions i > j of each entry k that counts.
template <class Visit>
void for_each_placed(const Batch& batch, std::span<const Index> positions, Visit visit) {
  for (std::size_t k = 0; k < batch.rows.size(); ++k) {
    if (std::max(batch.rows[k], batch.columns[k]) >= positions.size()) continue;
    const Index a = positions[batch.rows[k]];
    const Index b = positions[batch.columns[k]];
    visit(k, std::max(a, b), std::min(a, b));
  }
}
// Dense panels along the elimination tree: for all else. `graph` is that of the whole pattern.
std::unique_ptr<Layout> supernodal_layout(const SymmetricMatrix& pattern, const Lists& graph,
                                          Buffer<Index> positions);

}  // namespace sepset::sparse
