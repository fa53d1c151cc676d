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
  // Per number of the parameters: the mean square of a factor's slope in the normalizer.
  [[nodiscard]] std::span<const double> slopes() const { return slopes_; }
  [[nodiscard]] std::size_t samples() const { return samples_; }  // behind C

  // Moves the point, and the chains. Returns false if a table has no value there.
  bool centre_on(std::span<const double> values, std::size_t draws, const Summation& gradient,
                 const Summation& curvature, const Context& context);
  // Adds its part of the sums, and returns its part of the log likelihood.
  double add(std::span<const double> values, Want want, const Summation& summation,
             Buffer<double>& sums, const Context& context);

 private:
  double cases_;
  std::optional<Chain> hidden_;
  std::optional<Chain> normalizer_;
  std::vector<double> centre_;
  std::vector<double> slopes_;
  std::vector<double> ridge_;  // on the diagonal of C, which few samples leave singular
  Buffer<double> gradients_;   // of single draws, less their mean
  std::size_t samples_ = 0;
};

}  // namespace sepset::learning
