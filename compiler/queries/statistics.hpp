#pragma once

#include <span>
#include <vector>

#include "compiler/queries/kinds.hpp"

namespace sepset {

struct PointMass {
  double value;
  double probability;
};

// Writes the kSummarySize numbers of a distribution. Reorders the outcomes.
void describe_distribution(std::span<PointMass> outcomes, double* summary);

// In bits.
double entropy(std::span<const double> probabilities);

// Whether an engine has told how far its marginals may be off.
inline bool states_error(const Summary& run) {
  return !run.exact && (run.standard_error || (run.sampled && run.ess));
}
// The standard error of a mean that comes from a variable's sampled marginal, if `run` tells it.
std::optional<double> error_of_mean(std::span<const PointMass> outcomes, const Summary& run);

struct TraceStatistics {
  double mean = 0;
  double error = 0;  // of the mean
  double ess = 0;
  double r_hat = 1;
  bool varies = true;
};

// Of one number's draws, chain by chain; no chain is empty. Unless the draws are `independent`, by
// batch means and split R-hat (Gelman et al., Bayesian Data Analysis, 3rd ed., 11.4-11.5).
TraceStatistics judge_traces(std::span<const std::vector<double>> chains, bool independent);

}  // namespace sepset
