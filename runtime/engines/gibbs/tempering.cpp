#include "runtime/engines/gibbs/tempering.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/support/parallel.hpp"

namespace sepset::reduced {
namespace {

constexpr std::size_t kSweepsPerKnot = 8;

// In a geometric series, from where the largest term hardly counts.
std::vector<double> place_knots(const ReducedGraph& graph) {
  constexpr double kRatio = 1.25;
  constexpr double kMostKnots = 64;
  double largest = 1;
  for (const double energy : graph.unary)
    largest = energy < kInfinity ? std::max(largest, energy) : largest;
  for (std::uint32_t f = 0; f < graph.factor_count(); ++f) {
    largest = std::max(largest, graph.factors[f].multiplier * graph.table_of(f).highest);
  }
  const double span = std::log(largest) + std::log(32.0);
  const int count = static_cast<int>(std::min(kMostKnots, span / std::log(kRatio)));
  std::vector<double> knots{0};
  for (int k = count; k >= 0; --k) knots.push_back(std::exp(-span * k / count));
  return knots;
}

// With a variance V and a correlation r between sweeps, a sum of energies varies as if each had
// V (1 + r) / (1 - r).
double effective_deviation(std::span<const double> energies) {
  constexpr double kLongestMemory = 16;
  const auto count = static_cast<double>(energies.size());
  const double mean = std::accumulate(energies.begin(), energies.end(), 0.0) / count;
  double variance = 0;
  double steps = 0;  // V (1 - r)
  for (std::size_t i = 0; i < energies.size(); ++i) {
    variance += std::pow(energies[i] - mean, 2) / count;
    if (i % kSweepsPerKnot == 0) continue;
    steps += std::pow(energies[i] - energies[i - 1], 2) / 2 / (count - count / kSweepsPerKnot);
  }
  // Chains that are frozen apart gain nothing from more steps.
  if (steps * kLongestMemory < 2 * variance) return kLongestMemory * std::sqrt(steps / 2);
  return steps == 0 ? 0 : std::sqrt(variance * std::max(1.0, 2 * variance / steps - 1));
}

}  // namespace

Tempering::Tempering(const ReducedGraph& graph, const Context& context)
    : graph_(graph),
      context_(context),
      moves_(graph, {}),
      exchanges_(graph, std::vector<bool>(graph.variable_count())),
      clusters_(graph),
      work_(100 + clusters_.work() + exchanges_.work() + 4.0 * graph.factor_count()),
      knots_(place_knots(graph)) {
  for (const VarId v : moves_.sites()) {
    const auto links = static_cast<double>(graph.links_of(v).size());
    work_ += 8.0 * graph.states(v) + links * (2 + 0.5 * graph.states(v));
  }
}

void Tempering::sweep(std::span<State> x, Random random, double coldness,
                      Moves::Scratch& scratch) const {
  moves_.resample(x, random.keyed(0), coldness, scratch, context_);
  exchanges_.resample(x, random.keyed(1), coldness);
  clusters_.resample(x, random.keyed(2), coldness);
}

double Tempering::sweeps_to_measure() const {
  return static_cast<double>((knots_.size() - 1) * (kSweepsPerKnot + 2));
}

void Tempering::measure(std::vector<std::vector<State>> starts, Random random) {
  constexpr double kEvenShare = 0.15;  // of the steps, whatever was measured
  std::vector<Moves::Scratch> scratch(starts.size());
  std::vector<double> energies(starts.size() * kSweepsPerKnot);
  lengths_.assign(1, 0);
  double before = 0;
  for (std::size_t k = 1; k < knots_.size(); ++k) {
    parallel_for(context_, starts.size(), 1, [&](std::size_t c, std::size_t /*end*/) {
      for (std::size_t i = 0; i < kSweepsPerKnot + 2; ++i) {
        context_.throw_if_stopped();
        sweep(starts[c], random.keyed(k).keyed(c).keyed(i), knots_[k], scratch[c]);
        if (i >= 2) energies[c * kSweepsPerKnot + i - 2] = graph_.energy(starts[c]);
      }
    });
    const double deviation = effective_deviation(energies);
    if (k == 1) before = deviation;
    lengths_.push_back(lengths_.back() + (knots_[k] - knots_[k - 1]) * (before + deviation) / 2);
    before = deviation;
  }
  const double even = kEvenShare * (1 + length()) / static_cast<double>(knots_.size());
  for (std::size_t k = 0; k < knots_.size(); ++k) lengths_[k] += even * static_cast<double>(k);
  work_ += scratch[0].work / sweeps_to_measure();
}

double Tempering::coldness_at(double share) const {
  if (share >= 1) return 1;
  const auto k = static_cast<std::size_t>(std::ranges::upper_bound(lengths_, share * length()) -
                                          lengths_.begin());
  if (k == knots_.size()) return 1;
  return std::lerp(knots_[k - 1], knots_[k],
                   (share * length() - lengths_[k - 1]) / (lengths_[k] - lengths_[k - 1]));
}

}  // namespace sepset::reduced
