#pragma once

#include <cstdint>

namespace sepset::structure {

struct TestResult {
  enum class Kind : std::uint8_t { g_squared, partial_correlation, f };

  Kind kind = Kind::g_squared;
  double statistic = 0;  // G^2, the correlation, or F
  double freedom = 0;    // 0 if the rows cannot tell
  double cases = 0;
  double p_value = 1;
};

}  // namespace sepset::structure
