#pragma once

#include <span>

#include "runtime/support/buffer.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/function_ref.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::sparse {

// The lower triangle of a symmetric matrix, by columns. A column's rows ascend, and the first is
// its diagonal entry.
struct SymmetricMatrix {
  Buffer<Index> starts = Buffer<Index>(1, 0);  // one more than there are columns
  Buffer<Index> rows;
  Buffer<double> values;

  [[nodiscard]] Index size() const { return static_cast<Index>(starts.size() - 1); }
  // Of an entry that is there, with row >= column.
  [[nodiscard]] Index place(Index row, Index column) const {
    constexpr Index kShort = 8;
    Index at = starts[column];
    if (starts[column + 1] - at > kShort) {
      const Index* const all = rows.data();
      return static_cast<Index>(std::lower_bound(all + at, all + starts[column + 1], row) - all);
    }
    while (rows[at] != row) ++at;
    return at;
  }
};

// Some entries off the diagonal of a symmetric matrix that is not stored, in either triangle. Those
// that repeat add up, and those with an index past the last row do not count.
struct Batch {
  std::span<const Index> rows;
  const Index* columns;
  const double* values = nullptr;
};
using TakeBatch = FunctionRef<void(const Batch&)>;
using EachBatch = FunctionRef<void(TakeBatch)>;

// Sorts each column's rows, and drops their repeats.
void tidy_columns(SymmetricMatrix& pattern);

// A matrix without values. Calls each_entry(add) twice; it must call add(row, column), with
// row >= column, for the same entries. They may repeat, and the diagonal is there anyway.
template <class EachEntry>
SymmetricMatrix pattern_of(Index size, EachEntry each_entry) {
  SymmetricMatrix pattern;
  pattern.starts = sort_by_key<Index>(size, pattern.rows, [&](auto add) {
    for (Index j = 0; j < size; ++j) add(j, j);
    each_entry([&](Index row, Index column) { add(column, row); });
  });
  tidy_columns(pattern);
  return pattern;
}

// Throws NoAnswer (too_large) past the memory limit, or if an Index cannot count the entries.
void require_entries(double entries, double bytes_each, const Context& context);

}  // namespace sepset::sparse
