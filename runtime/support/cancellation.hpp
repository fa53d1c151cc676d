#pragma once

#include <cmath>
#include <limits>

namespace sepset {

// a + b, or 0 where that is only their rounding, as in 0.1 + 0.2 - 0.3. A coefficient that is
// left over would give a constant a spread.
inline double sum_or_zero(double a, double b) {
  constexpr double kRounding = 4 * std::numeric_limits<double>::epsilon();
  return std::abs(a + b) < kRounding * std::abs(b) ? 0 : a + b;
}

}  // namespace sepset
