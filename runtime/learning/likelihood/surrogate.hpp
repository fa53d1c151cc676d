#pragma once

#include <optional>

#include "runtime/learning/likelihood/chain.hpp"
#include "runtime/learning/likelihood/planner.hpp"

namespace sepset::learning {

// What stands in, near one point, for the sums that are too wide. With chains' mean counts,
//   ln Z(case)  ~ -counts . energy                    (Monte Carlo EM: Wei and Tanner 1990)
//   ln Z(given) ~ -counts . energy + step' C step / 2  (C: the covariance of the energy's gradient)
// each up to a constant. One thread uses it at a time.
class Surrogate {
 public:
  Surrogate(const Problem& problem, const PlanSettings& settings, Plan& plan,
            const Context& context);

  [[nodiscard]] double work() const;  // of a draw, roughly in nanoseconds
  [[nodiscard]] std::size_t samples() const { return samples_; }  // behind C

  // Moves the point, and the chains by an even number of draws. `reach` is for Want::reach. Returns
  // false if a table has no value there.
  bool centre_on(std::span<const double> values, std::size_t draws, const Summation& gradient,
                 const Summation& reach, const Context& context);
  // Far from the point, the normalizer is no parabola: about how much these values change the
  // energies that one variable sees.
  double distance(std::span<const double> values, const Context& context);
  // Whether the normalizer's two chains have come to the same statistics.
  [[nodiscard]] bool chains_agree() const { return agree_; }
  [[nodiscard]] std::span<const double> centre() const { return centre_; }  // empty without C
  // Whether no draw has gone beyond the data in a number's statistic, and some have matched them.
  // `slope` is the whole energy's, at the centre.
  [[nodiscard]] bool is_extreme(std::size_t index, double slope) const;
  // Adds its part of the sums, and returns its part of the log likelihood.
  double add(std::span<const double> values, Want want, const Summation& summation,
             Buffer<double>& sums, const Context& context);

  // C's diagonal gains this share of what it would be if all states were alike.
  double damping = 0;

 private:
  [[nodiscard]] std::vector<double> times_covariance(std::span<const double> step) const;

  double cases_;
  std::optional<Chain> hidden_;
  std::optional<Chain> normalizer_;
  std::vector<double> centre_;
  std::vector<double> reach_;
  std::vector<double> variances_;
  bool agree_ = true;
  Buffer<double> gradients_;  // of single draws, less their mean
  Buffer<double> offsets_;    // the mean of all draws, less that one
  std::size_t samples_ = 0;
};

}  // namespace sepset::learning
