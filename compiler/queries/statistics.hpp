#pragma once

#include <span>
#include <vector>

#include "compiler/queries/kinds.hpp"

namespace sepset {

struct Outcome {
  double value;
  double probability;
};

// Writes the kSummarySize numbers of a distribution. Reorders the outcomes.
void describe_distribution(std::span<Outcome> outcomes, double* summary);

// In bits.
double entropy(std::span<const double> probabilities);

// The standard error of a mean that comes from a variable's sampled marginal, if `run` tells it.
std::optional<double> error_of_mean(std::span<const Outcome> outcomes, const Summary& run);

}  // namespace sepset
