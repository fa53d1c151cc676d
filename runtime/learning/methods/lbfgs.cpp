#include <lbfgs.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <exception>
#include <memory>

#include "runtime/learning/likelihood/landscape.hpp"
#include "runtime/learning/methods/ascent.hpp"
#include "runtime/learning/methods/coordinates.hpp"
#include "runtime/learning/methods/shear.hpp"

namespace sepset::learning {
namespace {

// One call of the library, on y where x = origin + stretch * shear(unit * y).
class Round {
 public:
  Round(const Likelihood& likelihood, const Coordinates& coordinates, Ascent& ascent, Goal goal,
        const Context& context)
      : likelihood_(likelihood),
        coordinates_(coordinates),
        ascent_(ascent),
        goal_(goal),
        context_(context),
        point_(ascent.values),
        origin_(coordinates.of(point_)),
        x_(origin_) {}

  // Returns whether the gains died out, in units that still suit.
  bool run(bool at_kinks) {
    if (!evaluate()) return false;
    units_ = units_here();
    if (at_kinks && !hold_at_kinks()) return false;
    if (!at_kinks) shear_ = {likelihood_, coordinates_, ascent_.values, context_};
    // The library's first step has length 1. This makes it Newton's, for a diagonal Hessian.
    double squares = 0;
    std::vector<double> sheared = gradient_;
    shear_.pull_back(sheared);
    for (std::size_t k = 0; k < x_.size(); ++k) squares += std::pow(sheared[k] * units_[k], 2);
    if (squares == 0 || is_flat(squares)) return true;
    is_steep_ = squares > static_cast<double>(x_.size()) / 4;
    // Far from the top, a step must gain more than the rounding of a huge energy.
    stretch_ = std::max(squares, is_steep_ ? 1e-9 * std::abs(energy_) : 0) / std::sqrt(squares);

    const int size = static_cast<int>((x_.size() + 15) / 16 * 16);  // for a vectorized library
    lbfgs_parameter_t settings;
    lbfgs_parameter_init(&settings);
    settings.m = size <= 1024 ? 40 : 6;
    settings.epsilon = 0;
    settings.linesearch = LBFGS_LINESEARCH_BACKTRACKING_WOLFE;  // it can back out of an infinity
    settings.max_linesearch = 30;
    context_.require_memory((2.0 * settings.m + 6) * size * sizeof(double), "L-BFGS");
    const std::unique_ptr<double, void (*)(double*)> y(lbfgs_malloc(size), lbfgs_free);
    if (!y) throw std::bad_alloc();
    std::fill_n(y.get(), size, 0.0);
    const auto energy = [](void* self, const double* at, double* slopes, int count, double) {
      return static_cast<Round*>(self)->energy_at(at, {slopes, static_cast<std::size_t>(count)});
    };
    const auto progress = [](void* self, const double*, const double*, double, double, double slope,
                             double, int, int iteration, int) {
      return static_cast<Round*>(self)->goes_on(slope, iteration) ? 0 : 1;
    };
    lbfgs(size, y.get(), nullptr, energy, progress, this, &settings);
    if (thrown_) std::rethrow_exception(thrown_);
    return settled_ && units_suit();
  }

  [[nodiscard]] bool began_steep() const { return is_steep_; }

  // There is no maximum where a spread has shrunk by orders of magnitude and still pulls, or has
  // come down to the rounding of a centre.
  [[nodiscard]] std::optional<std::size_t> find_collapse(bool ended) const {
    constexpr double kPull = 0.2;
    constexpr double kRounding = 1e-13;
    const std::vector<double> x = coordinates_.of(ascent_.values);
    double pinned = 0;
    for (std::size_t k = 0; k < x.size(); ++k) {
      if (units_[k] > 0 && units_[k] < 10 * kRounding * std::abs(x[k]) &&
          !coordinates_.is_logarithm(k))
        pinned = std::max(pinned, std::abs(x[k]));
    }
    for (std::size_t k = 0; k < x.size(); ++k) {
      const bool pulls = x[k] < (ended ? -16 : -100) && at_best_[k] > kPull;
      if ((pulls || (pinned > 0 && std::exp(x[k]) < kRounding * pinned)) &&
          coordinates_.is_logarithm(k))
        return parameter_at(coordinates_.block_of(k), coordinates_.place(k));
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] std::vector<double> units_here() const {
    const Pass pass = likelihood_.evaluate(ascent_.values, Want::curvature, context_);
    return pass.failure ? std::vector(x_.size(), 1.0)
                        : coordinates_.units(ascent_.values, pass.sums);
  }
  // Puts what is near 0 at 0, and holds it there unless the slope beyond leads down.
  bool hold_at_kinks() {
    constexpr double kNear = 0.02;
    constexpr double kBeyond = 1e-7;
    std::vector<std::pair<std::size_t, double>> near;  // with the slope at 0
    for (std::size_t k = 0; k < x_.size(); ++k) {
      const bool is_real = coordinates_.block_of(k).space == ParameterBlock::Space::real;
      if (!is_real || std::abs(x_[k]) > kNear * units_[k]) continue;
      near.emplace_back(k, 0);
      x_[k] = 0;
    }
    if (!evaluate()) return false;
    for (auto& [k, slope] : near) x_[k] = -std::copysign(kBeyond * units_[k], slope = gradient_[k]);
    if (!evaluate()) return false;
    for (const auto& [k, slope] : near) {
      if (slope * gradient_[k] <= 0) x_[k] = units_[k] = 0;
    }
    origin_ = x_;
    return evaluate();
  }

  [[nodiscard]] bool units_suit() const {
    constexpr double kMostRatio = 50;
    return std::ranges::equal(units_, units_here(), [](double a, double b) {
      return a == 0 || (a < kMostRatio * b && b < kMostRatio * a);
    });
  }
  [[nodiscard]] bool is_flat(double squared_slope) const {
    constexpr double kDoubt = 1e4;  // how much less the curvature may be than the units say
    return kDoubt * squared_slope < 1 && goal_.met(kDoubt * squared_slope, ascent_.score);
  }

  // At x. The first is only where the ascent stands, and does not count as a pass.
  bool evaluate() {
    const bool first = gradient_.empty();
    if (!first && ascent_.passes++ >= goal_.passes) {
      ascent_.passes = goal_.passes;
      return false;
    }
    coordinates_.set(x_, point_);
    const Pass pass = likelihood_.evaluate(point_, Want::gradient, context_);
    if (first) ascent_.failure = pass.failure;
    if (pass.failure) return false;
    energy_ = -pass.score.objective();
    gradient_ = coordinates_.pull_back(x_, pass.sums);
    if (!std::ranges::all_of(gradient_, [](double g) { return std::isfinite(g); })) {
      if (first) ascent_.failure.emplace(FitFailure::Cause::invalid).values = point_;
      return false;
    }
    if (ascent_.offer(point_, pass.score) || first) at_best_ = gradient_;
    return true;
  }

  // No exception may pass through the library.
  template <class Work>
  bool guarded(Work work) noexcept {
    try {
      return !thrown_ && work();
    } catch (...) {
      thrown_ = std::current_exception();
      return false;
    }
  }

  double energy_at(const double* y, std::span<double> slopes) noexcept {
    std::ranges::fill(slopes, 0.0);
    for (std::size_t k = 0; k < x_.size(); ++k) x_[k] = stretch_ * units_[k] * y[k];
    shear_.apply(x_);
    for (std::size_t k = 0; k < x_.size(); ++k) x_[k] += origin_[k];
    if (std::exchange(has_begun_, true) && !guarded([&] { return evaluate(); })) return kInfinity;
    std::ranges::copy(gradient_, slopes.begin());
    shear_.pull_back(slopes);
    for (std::size_t k = 0; k < x_.size(); ++k) slopes[k] *= stretch_ * units_[k];
    return energy_;
  }

  bool goes_on(double slope, int iteration) noexcept {
    constexpr std::size_t kPatience = 4;
    return guarded([&] {
      recent_.push_back(energy_);
      if (recent_.size() > kPatience + 1) recent_.pop_front();
      const double gain =
          recent_.size() > kPatience ? (recent_.front() - energy_) / kPatience : kInfinity;
      context_.report("fitting", goal_.progress(gain, ascent_));
      settled_ = goal_.met(gain, ascent_.score) || is_flat(std::pow(slope / stretch_, 2));
      if (settled_ || iteration < next_check_) return !settled_;
      next_check_ *= 2;
      return units_suit();
    });
  }

  const Likelihood& likelihood_;
  const Coordinates& coordinates_;
  Ascent& ascent_;
  Goal goal_;
  const Context& context_;
  std::vector<double> point_;
  std::vector<double> origin_;
  std::vector<double> x_;
  std::vector<double> units_;
  Shear shear_;
  double stretch_ = 1;
  double energy_ = 0;  // and its gradient, at the last x that had them
  std::vector<double> gradient_;
  std::vector<double> at_best_;
  std::deque<double> recent_;
  int next_check_ = 15;
  bool is_steep_ = false;
  bool has_begun_ = false;
  bool settled_ = false;
  std::exception_ptr thrown_;
};

}  // namespace

// The units of a poor start are poor, so it begins again whenever they have ceased to suit.
void ascend_by_lbfgs(const Likelihood& likelihood, const std::vector<bool>& chosen, Ascent& ascent,
                     Goal goal, const Context& context) {
  const Coordinates coordinates(likelihood.blocks(), chosen);
  ascent.converged = false;
  const bool kinked = has_kinks(likelihood.plan());
  bool at_kinks = false;
  bool ended = false;
  do {
    context.report("fitting", goal.progress(kInfinity, ascent));
    const double before = ascent.score.objective();
    const std::size_t passes = ascent.passes;
    Round round(likelihood, coordinates, ascent, goal, context);
    const bool settled = round.run(at_kinks);
    if (ascent.failure || (!settled && ascent.passes >= goal.passes)) return;
    if (ascent.passes == passes && goal.tolerance == 0) ++ascent.passes;
    const bool stalled = goal.met(ascent.score.objective() - before, ascent.score);
    const bool died_out = stalled || (settled && goal.tolerance > 0);
    ended = kinked ? stalled && at_kinks : died_out;
    at_kinks = kinked && (at_kinks || died_out);
    ascent.converged = ended && (kinked || !stalled || !round.began_steep());
    if (const std::optional<std::size_t> index = round.find_collapse(ended)) {
      ascent.failure.emplace(FitFailure::Cause::collapsed).index = *index;
      return;
    }
  } while (!ended && ascent.passes < goal.passes);
}

}  // namespace sepset::learning
