#include "runtime/learning/methods/stochastic.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace sepset::learning {
namespace {

constexpr std::size_t kEnoughDraws = 128;
constexpr double kSettledGain = 0.01;  // per number: (step / standard error)^2 / 2
constexpr double kLeastDamping = 1e-4;

class Rounds {
 public:
  Rounds(Likelihood& likelihood, Ascent& ascent, Context context)
      : likelihood_(likelihood),
        surrogate_(*likelihood.surrogate()),
        ascent_(ascent),
        context_(std::move(context)),
        last_(ascent.values.size()) {
    context_.progress = nullptr;
    // A draw is as noisy as one case.
    const double cheap = std::min(2e7 / surrogate_.work(), 64 * likelihood.plan().cases);
    draws_ = std::bit_floor(static_cast<std::size_t>(std::max(cheap, 16.0)));
    surrogate_.damping = 0.01;
  }

  [[nodiscard]] double work() const { return work_; }
  [[nodiscard]] bool is_settled() const { return calm_ >= 2; }

  // Throws FitFailure.
  void run_one(double most_work) {
    std::vector<double>& values = ascent_.values;
    if (!surrogate_.centre_on(values, draws_, likelihood_.summation(Want::gradient, context_),
                              likelihood_.summation(Want::reach, context_),
                              context_.keyed(ascent_.passes))) {
      FitFailure failure(FitFailure::Cause::invalid);
      failure.values = values;
      throw FitFailure(failure);
    }
    const Pass here = likelihood_.evaluate(values, Want::curvature, context_);
    ascent_.score = likelihood_.evaluate(values, Want::gradient, context_).score;
    Ascent top{values};
    constexpr double kTop = 1e-4;
    ascend(likelihood_, FitMethod::automatic, top, {40, 1e-15, kTop}, context_);
    if (top.failure) throw FitFailure(*top.failure);
    const double cost = static_cast<double>(draws_) * surrogate_.work();
    work_ += cost + static_cast<double>(top.passes + 4) *
                        (likelihood_.plan().work +
                         static_cast<double>(surrogate_.samples() * values.size()));

    std::vector<double> step(values.size());
    double turn = 0;
    double moving = 0;
    for (std::size_t i = 0; i < step.size(); ++i) {
      step[i] = top.values[i] - values[i];
      moving += step[i] != 0 ? 1 : 0;
      if (std::isfinite(here.sums[i])) turn += here.sums[i] * step[i] * last_[i];
    }
    const bool small =
        top.score.objective() - ascent_.score.objective() <= kSettledGain * std::max(moving, 1.0);
    const double share = trust(surrogate_.distance(top.values, context_), turn < 0, small);
    const bool sure = draws_ >= kEnoughDraws && surrogate_.chains_agree();
    calm_ = small && sure && was_undamped_ ? calm_ + 1 : 0;
    // Points that agree are better than any one of them.
    for (std::size_t i = 0; i < step.size(); ++i) values[i] += share * step[i] / (calm_ + 1);
    const bool noisy = (turn < 0 && share == 1) || (small && !sure);
    if (noisy && calm_ == 0 && cost < most_work) draws_ *= 2;
    last_ = std::move(step);
  }

 private:
  // Adapts the trust region and the damping (Levenberg 1944), and returns the share of a step to
  // take.
  double trust(double distance, bool turned, bool small) {
    const double share = std::min(1.0, radius_ / distance);
    was_undamped_ = surrogate_.damping <= kLeastDamping;
    const double factor = share < 0.5 ? 4 : small ? 0 : share < 1 ? 1 : 0.25;
    surrogate_.damping = std::clamp(factor * surrogate_.damping, kLeastDamping, 100.0);
    if (turned) radius_ = std::max(0.003, std::min(radius_, 4 * distance) / 2);
    if (!turned && share < 1) radius_ = std::min(1.4 * radius_, 2.0);
    return share;
  }

  Likelihood& likelihood_;
  Surrogate& surrogate_;
  Ascent& ascent_;
  Context context_;
  std::vector<double> last_;  // step
  std::size_t draws_;
  double radius_ = 0.25;
  double work_ = 0;
  int calm_ = 0;  // rounds in a row that moved next to nothing
  bool was_undamped_ = false;
};

}  // namespace

void ascend_stochastically(Likelihood& likelihood, Ascent& ascent,
                           std::optional<std::size_t> rounds, bool may_settle,
                           const Context& context) {
  constexpr std::size_t kUsualRounds = 1000;
  const double effort = 1e10 + 2000 * likelihood.surrogate()->work();
  Rounds stepper(likelihood, ascent, context);
  while (!ascent.converged && ascent.passes < rounds.value_or(kUsualRounds) &&
         (rounds || stepper.work() < effort)) {
    stepper.run_one(effort / 16);
    ++ascent.passes;
    ascent.converged = may_settle && stepper.is_settled();
    context.report("fitting",
                   rounds ? static_cast<double>(ascent.passes) / static_cast<double>(*rounds)
                          : stepper.work() / effort);
  }
  likelihood.surrogate()->damping = 0;
}

}  // namespace sepset::learning
