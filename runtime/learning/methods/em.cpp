#include <algorithm>
#include <cmath>

#include "runtime/learning/methods/ascent.hpp"
#include "runtime/learning/methods/coordinates.hpp"
#include "runtime/learning/methods/maximization.hpp"

namespace sepset::learning {
namespace {

class Squarem {
 public:
  Squarem(const Likelihood& likelihood, Ascent& ascent, Goal goal, const Context& context)
      : likelihood_(likelihood),
        coordinates_(likelihood.blocks(), likelihood.closed()),
        ascent_(ascent),
        goal_(goal),
        context_(context) {}

  // Throws FitFailure.
  bool run() {
    Step here = visit(ascent_.values, false);
    while (!ascent_.converged && !spent()) {
      const double before = here.objective;
      Step next = visit(here.after, true);
      constexpr double kRounding = 1e-9;
      if (next.objective < before - kRounding * std::max(1.0, std::abs(before))) return false;
      const bool still = stands_still(next);
      here = spent() || still || !likelihood_.plan().hidden ? std::move(next)
                                                            : accelerate(here, std::move(next));
      const double gain = still ? 0 : here.objective - before;
      context_.report("fitting", goal_.progress(gain, ascent_));
      ascent_.converged = goal_.met(gain, ascent_.score) && !leave_boundary(here);
    }
    return true;
  }

 private:
  struct Step {
    std::vector<double> at;
    double objective = -kInfinity;
    std::vector<double> after;  // the M-step from there
  };

  [[nodiscard]] bool spent() const { return ascent_.passes >= goal_.passes; }

  // A point that is not higher than `bar` gets no M-step.
  Step visit(std::vector<double> point, bool counted, double bar = -kInfinity) {
    Pass pass = likelihood_.evaluate(point, Want::statistics, context_);
    ascent_.passes += counted ? 1 : 0;
    if (pass.failure && !counted) throw FitFailure(*pass.failure);
    Step step{std::move(point), pass.score.objective()};
    if (step.objective <= bar) return step;
    // Rounding may score the exact maximum a little lower than a point beside it.
    if (Goal{0, 1e-13}.met(ascent_.score.objective() - step.objective, pass.score))
      ascent_.score = {};
    ascent_.offer(step.at, pass.score);
    step.after = maximize(likelihood_, step.at, std::move(pass.sums));
    return step;
  }

  static bool stands_still(const Step& step) {
    return std::ranges::equal(step.at, step.after, [](double a, double b) {
      return std::abs(a - b) <= 1e-14 * std::abs(a);
    });
  }

  Step accelerate(const Step& first, Step second) {
    std::vector<double> x = coordinates_.of(first.at);
    std::vector<double> r = coordinates_.of(second.at);
    std::vector<double> v = coordinates_.of(second.after);
    double r_squared = 0;
    double v_squared = 0;
    for (std::size_t k = 0; k < x.size(); ++k) {
      v[k] -= r[k] + (r[k] - x[k]);
      r[k] -= x[k];
      r_squared += r[k] * r[k];
      v_squared += v[k] * v[k];
    }
    constexpr double kGrowth = 4;
    const double length = std::min(std::sqrt(r_squared / v_squared), longest_);
    if (length == longest_) longest_ *= kGrowth;
    if (!(length > 1)) return second;
    for (std::size_t k = 0; k < x.size(); ++k) x[k] += length * (2 * r[k] + length * v[k]);
    std::vector<double> leap = second.after;
    coordinates_.set(x, leap);
    Step landed = visit(std::move(leap), true, second.objective);
    if (landed.after.empty()) longest_ = std::max(1.0, length / kGrowth);
    if (spent() && landed.after.empty()) return second;
    // A plain step damps what the leap has stirred up.
    if (spent()) return landed;
    Step settled = visit(landed.after.empty() ? second.after : landed.after, true);
    return settled.after.empty() ? std::move(second) : std::move(settled);
  }

  // A tiny probability that ought to grow does so by a factor at each step, and gains nothing for
  // long.
  bool leave_boundary(Step& here) {
    constexpr double kTiny = 1e-5;
    constexpr double kGrowing = 1.001;
    std::vector<double> x = coordinates_.of(here.at);
    bool any = false;
    for (std::size_t k = 0; k < x.size(); ++k) {
      const ParameterBlock& block = coordinates_.block_of(k);
      double value = here.at[coordinates_.place(k)];
      double after = here.after[coordinates_.place(k)];
      const bool near_one = block.space == ParameterBlock::Space::probability && value > 0.5;
      if (near_one) std::tie(value, after) = std::pair(1 - value, 1 - after);
      if (!block.holds_chances() || value > kTiny / 2 || after <= kGrowing * value) continue;
      x[k] = near_one ? std::acos(std::sqrt(kTiny)) : std::sqrt(kTiny);
      any = true;
    }
    if (!any || spent()) return false;
    std::vector<double> inside = here.at;
    coordinates_.set(x, inside);
    Step moved = visit(std::move(inside), true, here.objective);
    if (moved.after.empty()) return false;
    here = std::move(moved);
    return true;
  }

  const Likelihood& likelihood_;
  Coordinates coordinates_;
  Ascent& ascent_;
  Goal goal_;
  const Context& context_;
  double longest_ = 1;
};

}  // namespace

bool ascend_by_em(const Likelihood& likelihood, Ascent& ascent, Goal goal, const Context& context) {
  ascent.converged = false;
  try {
    return Squarem(likelihood, ascent, goal, context).run();
  } catch (const FitFailure& failure) {
    ascent.failure = failure;
    return true;
  }
}

}  // namespace sepset::learning
