#pragma once

#include "runtime/support/buffer.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::sparse {

// The lower triangle of a symmetric matrix, by columns. A column's rows ascend, and the first is
// its diagonal entry.
struct SymmetricMatrix {
  Buffer<Index> starts = Buffer<Index>(1, 0);  // one more than there are columns
  Buffer<Index> rows;
  Buffer<double> values;

  [[nodiscard]] Index size() const { return static_cast<Index>(starts.size() - 1); }
};

}  // namespace sepset::sparse
