#include "compiler/queries/statistics.hpp"

#include <algorithm>
#include <cmath>

namespace sepset {
namespace {

// About one of the values, so that a certain outcome has exactly its value and no spread.
std::pair<double, double> mean_and_deviation(std::span<const Outcome> outcomes) {
  const double centre = std::ranges::max(outcomes, {}, &Outcome::probability).value;
  long double shift = 0;
  for (const auto [value, p] : outcomes) shift += p * (static_cast<long double>(value) - centre);
  long double variance = 0;
  for (const auto [value, p] : outcomes) {
    const long double distance = static_cast<long double>(value) - centre - shift;
    variance += p * distance * distance;
  }
  return {static_cast<double>(centre + shift), static_cast<double>(std::sqrt(variance))};
}

}  // namespace

void describe_distribution(std::span<Outcome> outcomes, double* summary) {
  constexpr double kRounding = 1e-12;  // a sum that misses a level by less reaches it on paper
  std::tie(summary[0], summary[1]) = mean_and_deviation(outcomes);
  std::ranges::sort(outcomes, {}, &Outcome::value);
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
std::optional<double> error_of_mean(std::span<const Outcome> outcomes, const Summary& run) {
  if (run.exact || (!run.standard_error && !(run.sampled && run.ess))) return std::nullopt;
  const auto [mean, deviation] = mean_and_deviation(outcomes);
  double of_state = 0;
  double farthest = 0;
  for (const auto [value, p] : outcomes) {
    of_state = std::max(of_state, p * (1 - p));
    farthest = std::max(farthest, std::abs(value - mean));
  }
  if (run.standard_error) {
    return *run.standard_error * (of_state > 0 ? deviation / std::sqrt(of_state) : farthest);
  }
  const double draws = std::max(1.0, *run.ess);
  return of_state > 0 ? deviation / std::sqrt(draws) : farthest / draws;
}

}  // namespace sepset
