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

// How far beyond the values that were seen a number may lie, as far as that is out of proportion. A
// sum of m variables can reach about sqrt(m) times as far as its draws spread, and never does. An
// outcome that n draws missed has a chance of about 1 / n, so this over n belongs in a mean's
// error.
double unseen_reach(double gap, double spread, double variables);

struct TraceStatistics {
  double mean = 0;
  double variance = 0;
  double error = 0;  // of the mean, from the values that were seen
  double ess = 0;
  double r_hat = 1;
  bool varies = true;
};

// Of one number's draws, chain by chain; no chain is empty. By batch means and split R-hat (Gelman
// et al., Bayesian Data Analysis, 3rd ed., 11.4-11.5).
TraceStatistics judge_chains(std::span<const std::vector<double>> chains);
// Of independent draws, whose weights sum to 1.
TraceStatistics judge_draws(std::span<const PointMass> draws);

}  // namespace sepset
