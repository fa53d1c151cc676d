#pragma once

#include <span>

#include "runtime/support/buffer.hpp"

namespace sepset::continuous {

// A linear map L that makes the posterior of L^-1 u round: a scale for each coordinate, and a
// stretch along a few directions. L = diag(scales) (I + sum of stretch * direction direction').
class Metric {
 public:
  static constexpr std::size_t kWidestSpace = 96;

  explicit Metric(std::size_t dimension) : scales_(dimension, 1.0) {}

  // A first guess, from one gradient.
  void guess(std::span<const double> gradient);
  // These fit it to rows of draws and of the gradients there. The covariance L L' is the geometric
  // mean of the draws' and of the inverse of the gradients', which minimizes the Fisher divergence
  // from a normal and, for a normal, is exact even before the chain has settled.
  // The first drops the directions, and leaves the rows centred and scaled for the second.
  void fit_scales(std::span<double> draws, std::span<double> gradients);
  // Within the span of the rows of `space`. Without any, within the whole space if that is narrow,
  // or else the span of some draws and gradients. Returns the work, in about nanoseconds.
  double fit_directions(std::span<const double> draws, std::span<const double> gradients,
                        std::span<const double> space, std::size_t most);

  [[nodiscard]] double scale(std::size_t i) const { return scales_[i]; }
  void advance(double step, const double* momentum, double* u) const;  // u += step L momentum
  void whiten(double* gradient) const;                                 // L' gradient
  [[nodiscard]] std::size_t directions() const { return stretches_.size(); }

 private:
  Buffer<double> scales_;
  Buffer<double> directions_;  // orthonormal rows
  Buffer<double> stretches_;
};

}  // namespace sepset::continuous
