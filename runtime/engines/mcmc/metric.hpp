#pragma once

#include <span>

#include "runtime/support/buffer.hpp"

namespace sepset::continuous {

// A linear map L that makes the posterior of L^-1 u round: a scale for each coordinate, and a
// stretch along a few directions. L = diag(scales) (I + sum of stretch * direction direction').
class Metric {
 public:
  explicit Metric(std::size_t dimension) : scales_(dimension, 1.0) {}

  // A first guess, from one gradient.
  void guess(std::span<const double> gradient);
  // From rows of draws and of the gradients there, which it overwrites. The covariance L L' is the
  // geometric mean of the draws' and of the inverse of the gradients', which minimizes the Fisher
  // divergence from a normal and, for a normal, is exact even before the chain has settled.
  // Returns the work, in about nanoseconds.
  double fit(std::span<double> draws, std::span<double> gradients, std::size_t most_directions);

  void advance(double step, const double* momentum, double* u) const;  // u += step L momentum
  void whiten(double* gradient) const;                                 // L' gradient
  [[nodiscard]] std::size_t directions() const { return stretches_.size(); }

 private:
  Buffer<double> scales_;
  Buffer<double> directions_;  // orthonormal rows
  Buffer<double> stretches_;
};

}  // namespace sepset::continuous
