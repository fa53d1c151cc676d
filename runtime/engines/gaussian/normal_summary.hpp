#pragma once

#include <array>
#include <cmath>

#include "runtime/task.hpp"

namespace sepset::continuous::gaussian {

// Of the standard normal, at kQuantiles.
inline constexpr std::array<double, kQuantiles.size()> kNormalQuantiles{-1.959963984540054, 0,
                                                                        1.959963984540054};

inline void summarize_normal(double mean, double variance, double* summary) {
  summary[0] = mean;
  summary[1] = std::sqrt(variance);
  for (std::size_t q = 0; q < kQuantiles.size(); ++q)
    summary[2 + q] = mean + kNormalQuantiles[q] * summary[1];
}

}  // namespace sepset::continuous::gaussian
