#pragma once

#include <optional>

#include "runtime/learning/fit.hpp"

namespace sepset::learning {

struct Score {
  double log_likelihood = -kInfinity;
  double log_prior = 0;

  [[nodiscard]] double objective() const { return log_likelihood + log_prior; }
};

// What one pass over the data gives. After a failure the score is -inf, and the sums mean nothing.
struct Pass {
  Score score;
  Buffer<double> sums;
  std::optional<FitFailure> failure;
  double allowance = 0;  // what the score was lowered by, to cover the rounding of its integrals
};

}  // namespace sepset::learning
