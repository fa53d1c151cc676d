#pragma once

#include "runtime/learning/likelihood/likelihood.hpp"

namespace sepset::learning {

// One start on its way up. It always holds the best point so far, also after an exception.
struct Ascent {
  // Takes the point if it is no worse.
  bool offer(std::span<const double> point, const Score& found);

  std::vector<double> values;
  Score score;
  std::size_t passes = 0;
  bool converged = false;
  std::optional<FitFailure> failure;  // it leads to no estimate
  // An earlier point whose objective was nearly as high. What has moved far since, runs off.
  std::vector<double> landmark;
  double landmark_objective = -kInfinity;
};

// When an ascent ends.
struct Goal {
  [[nodiscard]] bool met(double gain, const Score& score) const;
  // How far an ascent with this gain has come towards it, for a progress bar.
  [[nodiscard]] double progress(double gain, const Ascent& ascent) const;

  std::size_t passes;     // in all
  double tolerance;       // of a gain, relative to the objective; 0 is never met
  double least_gain = 0;  // one below this meets it too
};

// EM on the closed blocks, accelerated by SQUAREM (Varadhan and Roland 2008): with r the first of
// two steps and v their difference, it tries x + 2 a r + a^2 v, and keeps that only if it is
// higher. Returns false if a plain step went down, so that the closed forms do not hold after all.
bool ascend_by_em(const Likelihood& likelihood, Ascent& ascent, Goal goal, const Context& context);

// L-BFGS (Liu and Nocedal 1989) on the chosen blocks, in units of rough standard errors.
void ascend_by_lbfgs(const Likelihood& likelihood, const std::vector<bool>& chosen, Ascent& ascent,
                     Goal goal, const Context& context);

// Each block by what suits it, or all by L-BFGS if that is the method. Where hidden variables tie
// the two kinds together they take turns (ECME: Liu and Rubin 1994), and then L-BFGS finishes them
// all. Unless the method is EM, it also takes over where EM crawls along a ridge.
void ascend(const Likelihood& likelihood, FitMethod method, Ascent& ascent, Goal goal,
            const Context& context);

}  // namespace sepset::learning
