#pragma once

#include <span>

#include "runtime/elimination/tables/kernels.hpp"

namespace sepset::exact {

// What becomes of the products of a sweep.
struct Arithmetic {
  Scale scale = Scale::linear;
  Reduce reduce = Reduce::sum;
  // If below 0, logarithms are turned into weights first, and those below this may count as 0.
  // The last input is then added last, so that a peak cancels exactly.
  double least_log = 0;
};

// Entry k of line j is at[k * along + j * across].
template <class Number>
struct Strided {
  Number* at;
  std::ptrdiff_t along;
  std::ptrdiff_t across;
};

// For `count` lines of `length` entries: joins the product of the inputs into each output.
// The SIMD loop of a sparse clique, in kernels.cpp.
void join_lines(Arithmetic arithmetic, std::size_t length, std::size_t count,
                std::span<const Strided<const double>> inputs,
                std::span<const Strided<double>> outputs);

}  // namespace sepset::exact
