#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/graph/ids.hpp"
#include "runtime/support/buffer.hpp"

namespace sepset {

struct Timeline;

// A summary is a mean, a standard deviation, and these quantiles.
inline constexpr std::array kQuantiles{0.025, 0.5, 0.975};
inline constexpr std::size_t kSummarySize = 2 + kQuantiles.size();

// Numbers that are worked out from each draw, where its states would be too many to keep.
struct Measure {
  std::size_t count = 1;
  // From the states of the task's targets. Several threads may call it at once.
  std::function<void(std::span<const State>, std::span<double>)> of;
};

// One question about a factor graph.
struct Task {
  enum class Kind : std::uint8_t { marginals, joint, log_z, map, sample };

  Kind kind = Kind::marginals;
  // Distinct variables, in the order of the answer; clamped ones are allowed, and so is none.
  // `map` maximizes over its targets and sums out the rest.
  VarRanges targets;
  std::size_t count = 1;     // of samples, or of a map's best states
  std::uint64_t stream = 0;  // under one seed, samples of different streams are independent
  // Of marginals, for filtering: each target's is of the factors that have arrived by its step.
  std::shared_ptr<const Timeline> timeline;
  const Measure* measure = nullptr;  // only Gibbs sampling takes one, for a `sample`

  [[nodiscard]] bool ranks() const { return kind == Kind::map && count > 1; }
  bool operator==(const Task&) const = default;
};

// The price of exact elimination.
struct ExactCost {
  int width = 0;       // variables in the largest clique, less 1
  double entries = 0;  // in all cliques
  double bytes = 0;
  bool at_least = false;  // planning gave up: the figures are where it had got to
  bool fits = true;       // the engine would go ahead
  bool searches = false;  // by branch and bound, which may give up: the figures are of one bound
};

// How an answer came about.
struct Summary {
  std::string_view engine;  // the one that ran, by its name in the language
  bool exact = false;       // proven, not merely likely
  bool stopped = false;     // the best so far, at the time limit or an interrupt
  bool sampled = false;     // some of it is estimated from random draws
  std::optional<bool> converged;
  std::optional<std::size_t> iterations;
  std::optional<double> r_hat;           // the worst; finite
  std::optional<double> ess;             // the smallest
  std::optional<double> clique_entries;  // of exact elimination, for all tasks of the call
  // Of log_z; for the other sums, the largest of any probability.
  std::optional<double> standard_error;
  std::optional<std::size_t> divergences;  // of Hamiltonian trajectories, after the burn-in

  [[nodiscard]] bool unsettled() const { return stopped || !converged.value_or(true); }
};

struct Solution {
  Summary summary;
  // marginals: each target's distribution, back to back. joint: one table, last target fastest.
  Buffer<double> probabilities;
  // Rows of a state per target. sample: `count` of them. map: at most `count`, the best first.
  std::vector<State> states;
  // With a measure, in place of the states: for each chain, the numbers of its draws in order.
  std::vector<Buffer<double>> traces;
  double log_z = 0;
  double energy = 0;  // map: -ln of the weight of `states`, the other variables summed out
  // The same for each row, if the task ranks.
  std::vector<double> energies;
  // Proven: below the least energy of a map, or on either side of log_z.
  std::optional<double> lower_bound;
  std::optional<double> upper_bound;
};

}  // namespace sepset
