#include "compiler/queries/statistics.hpp"

#include <algorithm>
#include <cmath>

namespace sepset {
namespace {

// About one of the values, so that a certain outcome has exactly its value and no spread.
std::pair<double, double> mean_and_deviation(std::span<const PointMass> outcomes) {
  const double centre = std::ranges::max(outcomes, {}, &PointMass::probability).value;
  long double shift = 0;
  for (const auto [value, p] : outcomes) shift += p * (static_cast<long double>(value) - centre);
  long double variance = 0;
  for (const auto [value, p] : outcomes) {
    const long double distance = static_cast<long double>(value) - centre - shift;
    variance += p * distance * distance;
  }
  return {static_cast<double>(centre + shift), static_cast<double>(std::sqrt(variance))};
}

// Welford's running moments.
struct Moments {
  double count = 0;
  double mean = 0;
  double squares = 0;

  void add(double x) {
    const double step = x - mean;
    mean += step / ++count;
    squares += step * (x - mean);
  }
  [[nodiscard]] double variance() const { return count > 1 ? squares / (count - 1) : 0; }
};

// Cuts each chain into `parts` runs. Returns the moments of their means, and their mean variance.
std::pair<Moments, double> between_and_within(std::span<const std::vector<double>> chains,
                                              std::size_t parts) {
  Moments between;
  Moments within;
  for (const std::vector<double>& chain : chains) {
    const std::size_t runs = std::min(parts, chain.size());
    for (std::size_t k = 0; k < runs; ++k) {
      Moments run;
      for (std::size_t i = chain.size() * k / runs; i < chain.size() * (k + 1) / runs; ++i) {
        run.add(chain[i]);
      }
      between.add(run.mean);
      within.add(run.variance());
    }
  }
  return {between, within.mean};
}

}  // namespace

void describe_distribution(std::span<PointMass> outcomes, double* summary) {
  constexpr double kRounding = 1e-12;  // a sum that misses a level by less reaches it on paper
  std::tie(summary[0], summary[1]) = mean_and_deviation(outcomes);
  std::ranges::sort(outcomes, {}, &PointMass::value);
  std::size_t at = 0;
  long double cumulative = outcomes[0].probability;
  for (std::size_t q = 0; q < kQuantiles.size(); ++q) {
    while (cumulative < kQuantiles[q] - kRounding && at + 1 < outcomes.size()) {
      cumulative += outcomes[++at].probability;
    }
    summary[2 + q] = outcomes[at].value;
  }
}

double entropy(std::span<const double> probabilities) {
  double bits = 0;
  for (const double p : probabilities) bits -= p > 0 ? p * std::log2(p) : 0;
  return std::max(bits, 0.0);
}

// Errors are in proportion to standard deviations, so a mean's follows from that of the most
// uncertain state. Where one state is certain, the error is that of a step to the farthest.
std::optional<double> error_of_mean(std::span<const PointMass> outcomes, const Summary& run) {
  if (!states_error(run)) return std::nullopt;
  const auto [mean, deviation] = mean_and_deviation(outcomes);
  double of_state = 0;
  double farthest = 0;
  double spread = 0;
  for (const auto [value, p] : outcomes) {
    of_state = std::max(of_state, p * (1 - p));
    farthest = std::max(farthest, std::abs(value - mean));
    if (p > 0) spread = std::max(spread, 2 * std::abs(value - mean));
  }
  if (run.standard_error && of_state == 0) return *run.standard_error * farthest;
  const double per_draw = run.standard_error ? std::pow(*run.standard_error, 2) / of_state
                                             : 1 / std::max(1.0, *run.ess);
  const double unseen = unseen_reach(farthest, spread, static_cast<double>(outcomes.size()));
  return std::hypot(deviation * std::sqrt(per_draw),
                    unseen * std::min(per_draw, run.standard_error.value_or(1)));
}

double unseen_reach(double gap, double spread, double variables) {
  return std::max(0.0, gap - spread * std::sqrt(variables));
}

TraceStatistics judge_draws(std::span<const PointMass> draws) {
  const auto [mean, deviation] = mean_and_deviation(draws);
  double of_weights = 0;
  double of_mean = 0;
  for (const auto [value, weight] : draws) {
    of_weights += weight * weight;
    of_mean += std::pow(weight * (value - mean), 2);
  }
  return {mean, deviation * deviation, std::sqrt(of_mean), 1 / of_weights, 1, deviation > 0};
}

TraceStatistics judge_chains(std::span<const std::vector<double>> chains) {
  constexpr std::size_t kBatches = 32;  // over all chains
  constexpr double kAgreeing = 1.05;
  Moments all;
  for (const std::vector<double>& chain : chains) {
    for (const double x : chain) all.add(x);
  }
  TraceStatistics found{
      .mean = all.mean, .variance = all.variance(), .ess = all.count, .varies = all.squares > 0};
  if (!found.varies) return found;
  const double if_independent = all.variance() / all.count;
  const auto [halves, within] = between_and_within(chains, 2);
  const double length = all.count / halves.count;
  // The floor keeps R-hat finite for chains that never move.
  const double ratio = halves.variance() / std::max(within, if_independent);
  found.r_hat = std::max(1.0, std::sqrt((length - 1) / length + ratio));
  // Chains that disagree count as one draw each.
  const std::size_t parts = found.r_hat < kAgreeing
                                ? std::max<std::size_t>(2, kBatches / chains.size())
                            : chains.size() == 1 ? 2
                                                 : 1;
  const Moments batches = between_and_within(chains, parts).first;
  const double variance_of_mean = std::max(if_independent, batches.variance() / batches.count);
  found.error = std::sqrt(variance_of_mean);
  found.ess = all.variance() / variance_of_mean;
  return found;
}

}  // namespace sepset
