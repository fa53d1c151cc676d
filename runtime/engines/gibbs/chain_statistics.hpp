#pragma once

#include <cstddef>

#include "runtime/options.hpp"
#include "runtime/task.hpp"

namespace sepset::mcmc {

// Which sweeps of a Gibbs run count for what. Sweeps are numbered from the end of the burn-in.
struct SweepPlan {
  std::size_t chains = 1;
  std::size_t burn_in = 0;
  std::size_t sweeps = 1;  // kept, per chain: raised if the draws need more
  std::size_t draws = 0;   // Task::count for `sample`, else 0
  // The first batches * batch_length sweeps of each chain feed the diagnostics. `batches` is even,
  // and 0 for a chain of one sweep.
  std::size_t batches = 0;
  std::size_t batch_length = 1;

  SweepPlan(const GibbsOptions& options, const Task& task);

  // Draw d comes from chain d % chains, after this sweep. A chain's draws are evenly spaced, each
  // from another sweep, and its last is from its last sweep.
  [[nodiscard]] std::size_t sweep_of_draw(std::size_t draw) const;
  // For the draws, and a joint table of so many cells.
  [[nodiscard]] double answer_bytes(const Task& task, double cells) const;
};

// How often one variable was in one state, added up over the chains.
struct CountSums {
  double count = 0;
  double batch_squares = 0;  // the sum over batches of (the count in the batch)^2
  double half_squares = 0;   // the same over the two halves of each chain's batches
};

// The worst split R-hat and the smallest batch-means effective sample size among the indicators
// that were added (Gelman et al., Bayesian Data Analysis, 3rd ed., 11.4-11.5). Always finite.
struct Mixing {
  static constexpr double kLargestRHat = 1.05;
  static constexpr double kSmallestEss = 100;

  double r_hat = 1;
  double ess = 0;
  bool long_enough = false;  // half a chain of a few sweeps has no variance to compare

  explicit Mixing(const SweepPlan& plan);

  // One state of a binary variable is enough. An indicator that never changed adds nothing.
  void add(const SweepPlan& plan, const CountSums& sums);
  void merge(const Mixing& other);
  // No statistic sees chains that all sit in the same one of several modes.
  [[nodiscard]] bool suffices() const;
};

// A probe is a further chain, from another start, which has to come to agree with the answer within
// a few rounds. A round holds so many independent draws that chance alone would need over 5
// standard deviations to leave a frequency far off.
struct Probing {
  static constexpr double kDrawsPerRound = 50;
  static constexpr double kFar = 0.4;
  static constexpr int kRounds = 4;

  // Of a round. `correlation_time` is in sweeps too.
  static std::size_t sweeps(double correlation_time) {
    return static_cast<std::size_t>(kDrawsPerRound * correlation_time);
  }
};

}  // namespace sepset::mcmc
