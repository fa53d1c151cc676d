#include "runtime/learning/methods/ascent.hpp"

#include <algorithm>
#include <cmath>

namespace sepset::learning {

bool Ascent::offer(std::span<const double> point, const Score& found) {
  constexpr double kNearly = 1e-2;
  if (found.objective() < score.objective() || found.objective() == -kInfinity) return false;
  if (point.data() != values.data()) values.assign(point.begin(), point.end());
  score = found;
  if (score.objective() > landmark_objective + kNearly) {
    landmark = values;
    landmark_objective = score.objective();
  }
  return true;
}

bool Goal::met(double gain, const Score& score) const {
  return tolerance > 0 &&
         gain <= std::max(least_gain, tolerance * std::max(1.0, std::abs(score.objective())));
}

double Goal::progress(double gain, const Ascent& ascent) const {
  const double spent = static_cast<double>(ascent.passes) / static_cast<double>(passes);
  if (tolerance <= 0 || tolerance >= 1) return spent;
  const double relative = std::max(gain, 0.0) / std::max(1.0, std::abs(ascent.score.objective()));
  return std::min(1.0, std::max(spent, std::log(relative) / std::log(tolerance)));
}

void ascend(const Likelihood& likelihood, FitMethod method, Ascent& ascent, Goal goal,
            const Context& context) {
  const std::vector<bool>& closed = likelihood.closed();
  std::vector<bool> others = closed;
  others.flip();
  const auto none = [](const std::vector<bool>& flags) {
    return std::ranges::count(flags, true) == 0;
  };
  const auto all_by_lbfgs = [&] {
    if (ascent.failure) return;
    ascend_by_lbfgs(likelihood, std::vector(closed.size(), true), ascent, goal, context);
  };
  if (!closed.empty() && (method == FitMethod::lbfgs || none(closed))) return all_by_lbfgs();
  const auto turn = [&](std::size_t passes) {
    return Goal{std::min(goal.passes, ascent.passes + passes), goal.tolerance, goal.least_gain};
  };
  if (none(others)) {
    constexpr std::size_t kCrawling = 60;
    const bool holds =
        ascend_by_em(likelihood, ascent, method == FitMethod::em ? goal : turn(kCrawling), context);
    if (holds && (ascent.converged || ascent.passes >= goal.passes)) return;
    all_by_lbfgs();
    if (holds && ascent.converged && !ascent.failure)
      ascend_by_em(likelihood, ascent, goal, context);
    return;
  }

  constexpr std::size_t kTurn = 6;
  if (!likelihood.plan().hidden) {
    if (!ascend_by_em(likelihood, ascent, turn(kTurn), context)) return all_by_lbfgs();
    if (!ascent.failure) ascend_by_lbfgs(likelihood, others, ascent, goal, context);
    return;
  }
  while (ascent.passes < std::min(goal.passes, 6 * kTurn) && !ascent.failure) {
    if (!ascend_by_em(likelihood, ascent, turn(kTurn), context)) break;
    if (!ascent.failure) ascend_by_lbfgs(likelihood, others, ascent, turn(kTurn), context);
  }
  all_by_lbfgs();
}

}  // namespace sepset::learning
