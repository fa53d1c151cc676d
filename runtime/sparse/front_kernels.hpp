#pragma once

#include <cstddef>

#include "runtime/sparse/layout.hpp"

// The dense work on one supernode. All matrices are by columns.
namespace sepset::sparse {

// Some columns of L that have the same rows.
struct Panel {
  Index first;  // column
  Index width;
  Index height;  // with its own columns

  [[nodiscard]] Index below() const { return height - width; }
};

// Factors the panel, and takes its share off the lower triangle of `update`, the square below it.
void eliminate_front(Panel panel, double* entries, double* update, Pivots& pivots,
                     const Context& context);
// `inverse` is a square of the panel's height. Fills in its first rows and columns from the rest.
void invert_front(Panel panel, const double* entries, const double* reciprocals, double* inverse,
                  const Context& context);

}  // namespace sepset::sparse
