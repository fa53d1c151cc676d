#include "runtime/engines/newton/descent.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/support/random.hpp"

namespace sepset::continuous::newton {
namespace {

constexpr double kLeastDamping = 1e-12;
constexpr double kMostDamping = 1e8;
constexpr double kLeastCaution = 1e-4;
constexpr double kLongestStep = 1e6;

double dot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

void Descent::restart(std::size_t steps) {
  last_step_ = steps_ + steps;
  caution_ = 1;
  damping_ = 0;
  setbacks_ = wait_ = 0;
}

bool Descent::expand(Point& point, double caution) {
  objective_.setting(point, Objective::caution) = caution;
  system_->expand(point);
  metric_.resize(system_->gradient.size());
  finite_ = true;
  for (std::size_t i = 0; i < metric_.size(); ++i) {
    const double scale = objective_.scale(point, i);
    metric_[i] = std::abs(system_->diagonal[i]) + std::abs(system_->gradient[i]) / scale;
    if (metric_[i] < 1e-200) metric_[i] = 1 / (scale * scale);
    finite_ = finite_ && std::isfinite(metric_[i]);
  }
  return finite_;
}

bool Descent::begin(Point& point) {
  if (!std::isfinite(objective_.value(point))) return false;
  double& barrier = objective_.setting(point, Objective::barrier);
  const double given = std::exchange(barrier, 0);
  const bool finite = expand(point, 1);
  barrier = given;
  double size = std::abs(objective_.true_energy(point));
  for (std::size_t i = 0; i < metric_.size(); ++i) {
    const double scale = objective_.scale(point, i);
    size += scale * (std::abs(system_->gradient[i]) + scale * std::abs(system_->diagonal[i]));
  }
  unit_ = size > 1e-100 ? std::min(size, 1.0) : 1;
  return finite;
}

bool Descent::factor(double damping, bool reals_only) {
  shift_.resize(damping > 0 || reals_only ? metric_.size() : 0);
  for (std::size_t i = 0; i < shift_.size(); ++i) {
    const bool held = reals_only && objective_.support(i) != Support::real;
    shift_[i] = (held ? kMostDamping : damping) * metric_[i];
  }
  return system_->factor(shift_);
}

double Descent::length(const Point& point, std::span<const double> step) const {
  double most = 0;
  for (std::size_t i = 0; i < step.size(); ++i)
    most = std::max(most, std::abs(step[i]) / objective_.scale(point, i));
  return most;
}

// Returns the fall that the step promises.
std::optional<double> Descent::find_step(Point& point, bool reals_only) {
  constexpr double kAccuracy = 0.02;
  bool finite = expand(point, caution_);
  while (damping_ <= kMostDamping) {
    if (finite && factor(damping_, reals_only)) {
      step_.resize(metric_.size());
      std::ranges::transform(system_->gradient, step_.begin(), std::negate());
      if (system_->solve(step_, kAccuracy)) {
        const double promise = -dot(system_->gradient, step_) / 2;
        if (promise >= 0 && promise < kInfinity) return promise;
      }
    }
    if (caution_ < 1) {
      caution_ = std::min(1.0, std::max(caution_ * 4, 0.25));
      wait_ = std::min<std::size_t>(setbacks_++, 4);
      finite = expand(point, caution_);
    } else if (finite) {
      damping_ = std::max(damping_ * (damping_ < 1e-3 ? 100 : 4), kLeastDamping);
    } else {
      break;
    }
  }
  return std::nullopt;
}

// Moves by a multiple of the step that gives a fair share of the promised fall, and returns it; or
// 0. A step that gives more than it promised is doubled while that helps.
double Descent::search(Point& point, double& value, double promise) {
  const double reach = length(point, step_);
  const auto value_at = [&](double t) {
    objective_.move(point, step_, t, trial_);
    const double found = objective_.value(trial_);
    return std::isfinite(found) ? found : kInfinity;
  };
  double t = std::min(1.0, kLongestStep / reach);
  double found = value_at(t);
  blocked_ = found == kInfinity && objective_.has_limits();
  for (int tries = 0; !(found < value - 1e-4 * t * promise); ++tries) {
    t *= tries < 3 ? 0.5 : 0.2;
    if (tries == 30) return 0;
    found = value_at(t);
  }
  best_.swap(trial_);
  const bool eager = t == 1 && value - found > 1.15 * promise;
  while (eager && t < 64) {
    const double further = value_at(2 * t);
    if (!(further < found)) break;
    found = further;
    t *= 2;
    best_.swap(trial_);
  }
  point.swap(best_);
  value = found;
  return t;
}

void Descent::learn(double t) {
  if (t >= 1) {
    damping_ = damping_ < 10 * kLeastDamping ? 0 : damping_ / (damping_ < 1e-3 ? 100 : 4);
    if (wait_ > 0) {
      --wait_;
    } else {
      caution_ = caution_ < kLeastCaution ? 0 : caution_ / 4;
    }
  } else if (t < 0.5 && caution_ < 1) {
    caution_ = std::min(1.0, std::max(caution_ * 4, t < 0.01 ? 0.25 : 0.01));
  } else if (t < 0.1 && !blocked_) {
    damping_ = std::max(damping_ * 10, 1e-8);
  }
}

bool Descent::has_run_away(const Point& point) const {
  constexpr double kFar = 1e60;
  for (std::size_t i = 0; i < metric_.size(); ++i) {
    const double scale = objective_.scale(point, i);
    if (scale > kFar || scale < 1 / kFar) return true;
  }
  return false;
}

void Descent::step(Point& point, bool reals_only) {
  if (steps_ >= last_step_) return;
  ++steps_;
  double value = objective_.value(point);
  const std::optional<double> promise = find_step(point, reals_only);
  if (promise && *promise > 0) std::ignore = search(point, value, *promise);
  if (!promise) damping_ = 0;
}

Descent::Ending Descent::run(Point& point, double tolerance, bool polish, std::size_t most) {
  constexpr double kShort = 1e-7;
  constexpr int kMostIdle = 4;
  const Context& context = objective_.context();
  double value = objective_.value(point);
  const std::size_t last_step = std::min(last_step_, steps_ + most);
  double last_length = kInfinity;
  damping_ = std::min(damping_, 1.0);
  for (int idle = 0; idle < kMostIdle; ++steps_) {
    if (has_run_away(point) || value < -1e200) return Ending::runaway;
    if (steps_ >= last_step || context.should_stop()) return Ending::spent;
    const std::optional<double> promise = find_step(point, false);
    if (!promise) return finite_ ? Ending::stalled : Ending::runaway;
    const double gain = *promise * (1 + damping_);
    const double rounding = 1e-13 * (unit_ + std::abs(value));
    if (gain > std::max(tolerance, rounding)) {
      const double t = search(point, value, *promise);
      if (t == 0 && gain <= 1e-6 * unit_ + rounding) return Ending::loose;
      if (t == 0 && caution_ == 1) damping_ = std::max(damping_ * 100, 1e-3);
      learn(t);
      continue;
    }
    // The energy can no longer judge a step, but the gradient still can.
    const double reach = length(point, step_);
    objective_.move(point, step_, 1, trial_);
    const double found = objective_.value(trial_);
    const bool taken = std::isfinite(found) && found <= value + rounding;
    if (taken) {
      point.swap(trial_);
      value = found;
    }
    if (!polish || reach <= kShort) {
      ++steps_;
      return Ending::settled;
    }
    if (!taken || reach > 0.9 * last_length) ++idle;
    last_length = reach;
    caution_ = 0;
    damping_ = damping_ > 1e-3 ? 1e-3 : 0;
  }
  return Ending::loose;
}

std::span<const double> Descent::diagonal(Point& point) {
  std::ignore = expand(point, 0);
  return system_->diagonal;
}

// Inverse iteration, with the least shift that the solver accepts.
std::optional<Descent::Weakest> Descent::weakest(Point& point) {
  constexpr double kAccuracy = 1e-7;
  if (!expand(point, 0)) return std::nullopt;
  Weakest found{Buffer<double>(metric_.size())};
  Buffer<double>& v = found.direction;
  const auto iterate = [&](double damping) {
    const Random random(0);
    for (std::size_t i = 0; i < v.size(); ++i)
      v[i] = (random.uniform_at(i) - 0.25) / std::sqrt(metric_[i]);
    for (int round = 0; round < 4; ++round) {
      std::ranges::transform(v, metric_, v.begin(), std::multiplies());
      if (!system_->solve(v, kAccuracy)) return false;
      double norm = 0;
      for (std::size_t i = 0; i < v.size(); ++i) norm += v[i] * v[i] * metric_[i];
      norm = std::sqrt(norm);
      if (!std::isnormal(norm)) return false;
      for (double& x : v) x /= norm;
      found.curvature = 1 / norm - damping;
      if (round == 1 && found.curvature > 1e-3) break;
    }
    // A shift that was needed shows more than the iteration has found yet.
    if (damping > kLeastDamping) found.curvature = std::min(found.curvature, -damping / 100);
    return true;
  };
  double damping = 0;
  while (!factor(damping) || !iterate(damping)) {
    damping = std::max(damping * 100, kLeastDamping);
    if (damping > kMostDamping) return std::nullopt;
  }
  return found;
}

}  // namespace sepset::continuous::newton
