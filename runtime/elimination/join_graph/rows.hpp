#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "runtime/elimination/tables/kernels.hpp"

// The table kernels on plain rows of numbers, for Propagation.
namespace sepset::exact {

inline constexpr std::size_t kRowsAtOnce = 512;
inline constexpr std::array<double, kRowsAtOnce> kNoShift{};
inline constexpr double kLeastBelief = 1e-290;

// values = ln max(values, least)
inline void take_logs(std::span<double> values, double least) {
  std::array<double, kRowsAtOnce> floored;
  for (std::size_t at = 0; at < values.size(); at += kRowsAtOnce) {
    const std::size_t count = std::min(kRowsAtOnce, values.size() - at);
    for (std::size_t i = 0; i < count; ++i) floored[i] = std::max(values[at + i], least);
    add_logs(kNoShift.data(), floored.data(), count, false, &values[at]);
  }
}

inline double reduce_all(const double* values, std::size_t count, Reduce reduce) {
  double result = 0;
  collapse(Runs::single(count, true), reduce, values, false, &result);
  return result;
}

}  // namespace sepset::exact
