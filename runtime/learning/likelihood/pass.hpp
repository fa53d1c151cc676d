#pragma once

#include <algorithm>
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
  // The pass of some more cases. Only the first `count` of its sums are added.
  void add(const Pass& part, std::size_t count) {
    if (!failure) failure = part.failure;
    score.log_likelihood += part.score.log_likelihood;
    score.log_prior += part.score.log_prior;
    allowance += part.allowance;
    for (std::size_t i = 0; i < std::min(count, part.sums.size()); ++i) sums[i] += part.sums[i];
  }

  Score score;
  Buffer<double> sums;
  std::optional<FitFailure> failure;
  double allowance = 0;  // what the score was lowered by, to cover the rounding of its integrals
};

}  // namespace sepset::learning
