#pragma once

#include <algorithm>
#include <cmath>

#include "runtime/distributions/draws.hpp"

namespace sepset::continuous::conditionals {

// Over-relaxation (Adler 1981) of a number with a gamma conditional. A variance follows the
// residuals that it has just allowed, so its draws have some autocorrelation r. Pulling each to the
// other side of its conditional, by r / (1 - r), cancels that.
class Relaxation {
 public:
  // A plain draw, during the burn-in.
  void see(double x) {
    const double y = std::log(x);
    if (count_++ > 0) jumps_ += (y - last_) * (y - last_);
    const double step = y - mean_;
    mean_ += step / count_;
    squares_ += step * (y - mean_);
    last_ = y;
    const double r = 1 - jumps_ / (2 * squares_);
    pull_ = count_ >= kFewestDraws && r > kLeastCorrelation ? std::min(r / (1 - r), kStrongest) : 0;
  }

  [[nodiscard]] bool helps(double shape) const { return pull_ > 0 && shape >= kLeastShape; }

  // Leaves Gamma(shape, 1) invariant. Its cube root is nearly normal, and a Metropolis test makes
  // up the difference.
  double move(double now, double shape, Random& random) const {
    const double d = shape - 1.0 / 3;
    const double c = 1 / std::sqrt(9 * d);
    const double root = std::cbrt(now / d);
    const double z = (root - 1) / c;
    const double next_z =
        std::sqrt(1 - pull_ * pull_) * distributions::draw_normal(random) - pull_ * z;
    const double next_root = 1 + c * next_z;
    if (next_root <= 0) return now;
    const double next = d * next_root * next_root * next_root;
    const double gain =
        (next_z * next_z - z * z) / 2 - (next - now) + 3 * d * std::log(next_root / root);
    return gain > -distributions::draw_exponential(random) ? next : now;
  }

 private:
  static constexpr double kFewestDraws = 100;
  static constexpr double kLeastCorrelation = 0.15;
  static constexpr double kStrongest = 0.85;
  static constexpr double kLeastShape = 4;

  double count_ = 0;
  double mean_ = 0;  // of the logarithms
  double squares_ = 0;
  double jumps_ = 0;
  double last_ = 0;
  double pull_ = 0;
};

}  // namespace sepset::continuous::conditionals
