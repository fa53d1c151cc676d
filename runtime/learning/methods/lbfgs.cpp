#include <lbfgs.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <exception>
#include <memory>

#include "runtime/learning/methods/ascent.hpp"
#include "runtime/learning/methods/coordinates.hpp"
#include "runtime/support/memory.hpp"

namespace sepset::learning {
namespace {

// One call of the library, on y where x = origin + unit * y.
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

  // Returns whether the gains died out.
  bool run(std::vector<double> units, int iterations) {
    units_ = std::move(units);
    const int size = static_cast<int>((x_.size() + 15) / 16 * 16);  // for a vectorized library
    lbfgs_parameter_t settings;
    lbfgs_parameter_init(&settings);
    settings.m = size <= 1024 ? 40 : 6;
    settings.epsilon = 0;
    settings.max_iterations = iterations;
    settings.linesearch = LBFGS_LINESEARCH_BACKTRACKING_WOLFE;  // it can back out of an infinity
    context_.require_memory((2.0 * settings.m + 6) * size * sizeof(double), "L-BFGS");
    const std::unique_ptr<double, void (*)(double*)> y(lbfgs_malloc(size), lbfgs_free);
    if (!y) throw std::bad_alloc();
    std::fill_n(y.get(), size, 0.0);
    const auto evaluate = [](void* self, const double* at, double* gradient, int count, double) {
      return static_cast<Round*>(self)->energy(at, {gradient, static_cast<std::size_t>(count)});
    };
    const auto progress = [](void* self, const double*, const double*, double energy, double,
                             double, double, int, int,
                             int) { return static_cast<Round*>(self)->goes_on(energy) ? 0 : 1; };
    lbfgs(size, y.get(), nullptr, evaluate, progress, this, &settings);
    if (thrown_) std::rethrow_exception(thrown_);
    return settled_;
  }

  // Of the energy at the best point, in x.
  [[nodiscard]] std::span<const double> gradient() const { return gradient_; }

 private:
  // No exception may pass through the library.
  double energy(const double* y, std::span<double> slopes) noexcept {
    std::ranges::fill(slopes, 0.0);
    if (thrown_ || ascent_.passes >= goal_.passes) return kInfinity;
    try {
      for (std::size_t k = 0; k < x_.size(); ++k) x_[k] = origin_[k] + units_[k] * y[k];
      coordinates_.set(x_, point_);
      const Pass pass = likelihood_.evaluate(point_, Want::gradient, context_);
      ++ascent_.passes;
      if (pass.failure) return kInfinity;
      std::vector<double> gradient = coordinates_.pull_back(x_, pass.sums);
      if (!std::ranges::all_of(gradient, [](double g) { return std::isfinite(g); }))
        return kInfinity;
      for (std::size_t k = 0; k < x_.size(); ++k) slopes[k] = gradient[k] * units_[k];
      if (ascent_.offer(point_, pass.score) || gradient_.empty()) gradient_ = std::move(gradient);
      return -pass.score.objective();
    } catch (...) {
      thrown_ = std::current_exception();
      return kInfinity;
    }
  }

  bool goes_on(double energy) {
    constexpr std::size_t kPatience = 3;
    recent_.push_back(energy);
    if (recent_.size() <= kPatience) return true;
    const double gain = (recent_.front() - energy) / kPatience;
    recent_.pop_front();
    context_.report("fitting", goal_.progress(gain, ascent_.score));
    settled_ = goal_.met(gain, ascent_.score);
    return !settled_;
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
  std::vector<double> gradient_;
  std::deque<double> recent_;
  bool settled_ = false;
  std::exception_ptr thrown_;
};

// Where a spread has shrunk by orders of magnitude and still pulls, the likelihood has no maximum.
std::optional<std::size_t> find_collapse(const Coordinates& coordinates,
                                         std::span<const double> values,
                                         std::span<const double> gradient) {
  constexpr double kShrunk = -16;
  constexpr double kPull = 0.2;
  const std::vector<double> x = coordinates.of(values);
  for (std::size_t k = 0; k < gradient.size(); ++k) {
    if (x[k] < kShrunk && std::abs(gradient[k]) > kPull && coordinates.is_logarithm(k)) {
      return parameter_at(coordinates.block_of(k), coordinates.place(k));
    }
  }
  return std::nullopt;
}

}  // namespace

// The units of a poor start are poor, so it works in rounds, each with new ones.
void ascend_by_lbfgs(const Likelihood& likelihood, const std::vector<bool>& chosen, Ascent& ascent,
                     Goal goal, const Context& context) {
  const Coordinates coordinates(likelihood.blocks(), chosen);
  ascent.converged = false;
  int iterations = 30;
  do {
    const Pass pass = likelihood.evaluate(ascent.values, Want::curvature, context);
    if (pass.failure) {
      ascent.failure = pass.failure;
      return;
    }
    if (ascent.score.objective() == -kInfinity) {
      ascent.offer(ascent.values,
                   likelihood.evaluate(ascent.values, Want::gradient, context).score);
    }
    const double before = ascent.score.objective();
    Round round(likelihood, coordinates, ascent, goal, context);
    const bool settled = round.run(coordinates.units(ascent.values, pass.sums), iterations);
    iterations = std::min(3 * iterations, 1000);
    if (ascent.passes >= goal.passes && !settled) return;
    // A round that gained little had the right units.
    const double gain = ascent.score.objective() - before;
    constexpr double kLittle = 1e4;
    ascent.converged = goal.met(settled ? gain / kLittle : gain, ascent.score);
    if (const auto index = find_collapse(coordinates, ascent.values, round.gradient());
        index && ascent.converged) {
      ascent.failure.emplace(FitFailure::Cause::collapsed).index = *index;
      return;
    }
  } while (!ascent.converged && ascent.passes < goal.passes);
}

}  // namespace sepset::learning
