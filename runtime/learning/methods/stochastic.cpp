#include "runtime/learning/methods/stochastic.hpp"

#include <algorithm>
#include <cmath>

namespace sepset::learning {
namespace {

constexpr double kEffort = 4e10;
constexpr std::size_t kEnoughDraws = 64;
constexpr double kSettledGain = 0.01;  // per parameter: (step / standard error)^2 / 2

// Far from the point, the normalizer is no parabola. Returns by how much a factor's energy changes,
// after the step has been cut down to `radius`.
double limit_step(std::span<const double> slopes, double radius, std::vector<double>& step) {
  double squares = 0;
  for (std::size_t i = 0; i < slopes.size(); ++i) squares += slopes[i] * step[i] * step[i];
  const double change = std::sqrt(squares);
  if (change <= radius) return change;
  for (double& part : step) part *= radius / change;
  return radius;
}

}  // namespace

void ascend_stochastically(Likelihood& likelihood, Ascent& ascent, Goal goal,
                           const Context& context) {
  Surrogate& surrogate = *likelihood.surrogate();
  Context quiet = context;
  quiet.progress = nullptr;
  std::vector<double>& values = ascent.values;
  std::vector<double> last(values.size());
  std::size_t draws = 8;
  double radius = 0.25;
  double work = 0;
  for (int calm = 0; !ascent.converged && ascent.passes < goal.passes; ++ascent.passes) {
    const double cost = static_cast<double>(draws) * surrogate.work();
    if (goal.tolerance > 0 && work > kEffort) return;
    work += cost + 10 * likelihood.plan().work;
    if (!surrogate.centre_on(values, draws, likelihood.summation(Want::gradient, context),
                             likelihood.summation(Want::curvature, context),
                             quiet.keyed(ascent.passes))) {
      ascent.failure.emplace(FitFailure::Cause::invalid).values = values;
      return;
    }
    const Score here = likelihood.evaluate(values, Want::gradient, context).score;
    const Buffer<double> curvature = likelihood.evaluate(values, Want::curvature, context).sums;
    Ascent top{values};
    ascend(likelihood, FitMethod::automatic, top,
           {40, 1e-4 / std::max(1.0, std::abs(here.objective()))}, quiet);
    ascent.failure = top.failure;
    if (top.failure) return;

    std::vector<double> step(values.size());
    double turn = 0;
    double moving = 0;
    for (std::size_t i = 0; i < step.size(); ++i) {
      step[i] = top.values[i] - values[i];
      if (step[i] == 0) continue;
      ++moving;
      if (std::isfinite(curvature[i])) turn += curvature[i] * step[i] * last[i];
    }
    const double change = limit_step(surrogate.slopes(), radius, step);
    const double gain = top.score.objective() - here.objective();
    const double settled = kSettledGain * std::max(moving, 1.0);
    calm = gain <= settled && draws >= kEnoughDraws ? calm + 1 : 0;
    // Two points that agree are better than either.
    for (std::size_t i = 0; i < step.size(); ++i) values[i] += step[i] / (calm > 0 ? calm + 1 : 1);
    ascent.converged = calm >= 2 && goal.tolerance > 0;
    ascent.score = here;
    if (turn < 0 && change > radius / 2) radius /= 2;
    const bool noisy = turn < 0 || (gain <= settled && draws < kEnoughDraws);
    if (noisy && calm == 0 && cost < kEffort / 16) draws *= 2;
    last = std::move(step);
    context.report("fitting",
                   std::max(work / kEffort, 1 / (1 + std::log1p(std::abs(gain) / settled))));
  }
}

}  // namespace sepset::learning
