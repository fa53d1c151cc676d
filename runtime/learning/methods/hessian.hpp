#pragma once

// Only for information.cpp: Eigen is slow to compile.
#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>

#include "runtime/learning/methods/coordinates.hpp"
#include "runtime/learning/methods/information.hpp"
#include "runtime/learning/methods/matrices.hpp"
#include "runtime/learning/methods/shear.hpp"

namespace sepset::learning {

using Column = Eigen::VectorXd;

// The second derivatives at one point, over the coordinates that are free to move there, in units
// that make the diagonal 1.
class Hessian {
 public:
  Hessian(const Likelihood& likelihood, const Coordinates& coordinates,
          std::span<const double> values, const std::vector<bool>& held)
      : likelihood_(likelihood),
        coordinates_(coordinates),
        values_(values.begin(), values.end()),
        x_(coordinates.of(values)) {
    for (std::size_t k = 0; k < x_.size() && free_.size() <= kMostFree; ++k) {
      if (!held[coordinates.place(k)] && is_free(k)) free_.push_back(k);
      holds_real_ = holds_real_ || (held[coordinates.place(k)] &&
                                    coordinates.block_of(k).space == ParameterBlock::Space::real);
    }
  }

  // False if it is not affordable, or not there.
  bool compute(const Context& context) {
    constexpr double kMostWork = 4e9;
    const auto n = static_cast<Eigen::Index>(free_.size());
    if (n == 0 || free_.size() > kMostFree || likelihood_.plan().work * n > kMostWork) return false;
    const std::vector<double> units =
        coordinates_.units(values_, likelihood_.evaluate(values_, Want::curvature, context).sums);
    if (!holds_real_) shear_ = {likelihood_, coordinates_, values_, context};
    units_.resize(n);
    for (Eigen::Index j = 0; j < n; ++j) units_[j] = units[free_[j]];
    if (!slopes_at(x_, gradient_, context)) return false;
    const Column first_units = units_;
    const Column first_gradient = gradient_;
    if (!differentiate(false, context)) return false;
    // An ascent with hidden variables ends near its ridge, and not on it.
    const double least = likelihood_.plan().hidden || integrates() ? 1e-5 : 1e-7;
    const bool weak = eigen_.eigenvalues()[0] <= least && !is_saddle();
    if (weak) {
      units_ = first_units;
      gradient_ = first_gradient;
      if (!differentiate(true, context)) return false;
    }
    constexpr Eigen::Index kMostProbes = 16;
    for (Eigen::Index j = 0; j < n; ++j) {
      const double value = eigen_.eigenvalues()[j];
      inverse_[j] = value > least             ? 1 / value
                    : weak && j < kMostProbes ? variance_along(j, context)
                                              : 0;
    }
    return true;
  }

  // Whether a direction curves the wrong way, or slopes without curving.
  [[nodiscard]] bool is_saddle() const {
    const double slope = std::abs(eigen_.eigenvectors().col(0).dot(gradient_));
    return eigen_.eigenvalues()[0] < -kClearly || (inverse_[0] == 0 && slope > kClearly);
  }
  // What Newton's step should gain.
  [[nodiscard]] double decrement() const {
    return slopes_on_the_flat_ ? kInfinity : -gradient_.dot(newton()) / 2;
  }
  // The values at a share of Newton's step, or of one down the saddle.
  [[nodiscard]] std::vector<double> stepped(double share) const {
    return moved(share * (is_saddle() ? Column(eigen_.eigenvectors().col(0)) : newton()));
  }

  // By the delta method. What moves along a direction without curvature is not identified.
  void add_errors(Information& information) const {
    constexpr double kStep = 1e-4;
    const auto n = static_cast<Eigen::Index>(free_.size());
    std::vector<std::vector<std::pair<Eigen::Index, double>>> slopes(x_.size());
    for (Eigen::Index j = 0; j < n; ++j) {
      const std::size_t k = free_[j];
      if (units_[j] == 0 && (x_[k] >= 0 || !coordinates_.is_logarithm(k))) doubt(k, information);
      const std::vector<double> up = values_at(along(k, kStep * units_[j]));
      const std::vector<double> down = values_at(along(k, -kStep * units_[j]));
      for (std::size_t m = 0; m < x_.size(); ++m) {
        const double change = up[coordinates_.place(m)] - down[coordinates_.place(m)];
        if (change != 0) slopes[m].emplace_back(j, change / (2 * kStep));
      }
    }
    for (std::size_t m = 0; m < x_.size(); ++m) {
      Column shares = Column::Zero(slopes[m].empty() ? 0 : n);
      for (const auto& [j, slope] : slopes[m]) shares += slope * eigen_.eigenvectors().row(j);
      if (slopes[m].empty()) continue;
      const double variance = shares.cwiseAbs2().dot(inverse_);
      const double loose = (inverse_.array() == 0).select(shares.cwiseAbs2(), 0).sum();
      if (loose > 1e-6 * shares.squaredNorm()) {
        doubt(m, information);
      } else if (is_interior(m, std::sqrt(variance))) {
        information.standard_errors[coordinates_.place(m)] = std::sqrt(variance);
      }
    }
  }

 private:
  static constexpr std::size_t kMostFree = 600;
  static constexpr double kClearly = 1e-2;
  static constexpr double kEdge = 1e-10;

  [[nodiscard]] bool integrates() const { return !likelihood_.plan().integrals.empty(); }

  // By forward differences, or by the dearer and finer central ones.
  bool differentiate(bool central, const Context& context) {
    const Eigen::Index n = units_.size();
    Matrix second(n, n);
    Column above;
    Column below = gradient_;
    for (Eigen::Index j = 0; j < n; ++j) {
      context.report("standard errors", static_cast<double>(j) / static_cast<double>(n));
      const std::size_t k = free_[j];
      const double share = central ? 1e-3 : integrates() ? 1e-4 : 1e-5;  // they round more
      const double step = std::max(share * units_[j], 1e-10 * std::abs(x_[k]));
      if (central && !slopes_at(along(k, -step), below, context)) return false;
      if (!slopes_at(along(k, step), above, context)) return false;
      second.col(j) =
          (above - below) * (units_[j] / ((x_[k] + step) - (x_[k] - (central ? step : 0))));
    }
    constexpr double kFlat = 1e-7;
    const Column size = second.diagonal().cwiseAbs();
    const Column scale = (size.array() > kFlat).select(size.array().rsqrt(), 0);
    second = scale.asDiagonal() * (second + second.transpose()).eval() * scale.asDiagonal() / 2;
    units_.array() *= scale.array();
    slopes_on_the_flat_ = (scale.array() == 0 && gradient_.array().abs() > kClearly).any();
    gradient_.array() *= scale.array();
    if (!second.allFinite()) return false;
    eigen_.compute(second);
    inverse_ = Column::Ones(n);
    return true;
  }

  // A predictor far from 0 makes a direction weak, but leaves the objective a parabola along it.
  // On a ridge it stays flat, or falls only as a line leaves a curve: that gives 0.
  [[nodiscard]] double variance_along(Eigen::Index j, const Context& context) const {
    const auto height = [&](double length) {
      const std::vector<double> point = moved(length * eigen_.eigenvectors().col(j));
      return likelihood_.evaluate(point, Want::gradient, context).score.objective();
    };
    constexpr double kFall = 1e-3;
    constexpr double kLongest = 3e5;
    const double top = height(0);
    double last = 0;
    for (double length = 4; length < kLongest; length *= 4) {
      const double fall = top - (height(length) + height(-length)) / 2;
      if (fall > kFall) return std::abs(fall / last - 16) < 4 ? length * length / (2 * fall) : 0;
      last = fall;
    }
    return 0;
  }

  [[nodiscard]] std::vector<double> moved(const Column& step) const {
    std::vector<double> x(x_.size());
    for (Eigen::Index j = 0; j < step.size(); ++j) x[free_[j]] = step[j] * units_[j];
    return values_at(after(std::move(x)));
  }

  // The coordinates after a step, which is sheared.
  [[nodiscard]] std::vector<double> after(std::vector<double> step) const {
    shear_.apply(step);
    for (std::size_t k = 0; k < step.size(); ++k) step[k] += x_[k];
    return step;
  }
  [[nodiscard]] std::vector<double> along(std::size_t k, double length) const {
    std::vector<double> step(x_.size());
    step[k] = length;
    return after(std::move(step));
  }

  // A simplex's largest number follows from the others, and a matrix is its lower triangle.
  [[nodiscard]] bool is_free(std::size_t k) const {
    const ParameterBlock& block = coordinates_.block_of(k);
    const std::size_t i = coordinates_.place(k);
    const double* const own = &values_[parameter_at(block, i)];
    const std::size_t within = &values_[i] - own;
    if (block.space == ParameterBlock::Space::covariance)
      return within % block.order <= within / block.order;
    if (block.holds_chances() && !(std::min(values_[i], 1 - values_[i]) > kEdge)) return false;
    return block.space != ParameterBlock::Space::simplex ||
           std::max_element(own, own + block.order) != &values_[i];
  }

  [[nodiscard]] bool is_interior(std::size_t k, double error) const {
    const ParameterBlock& block = coordinates_.block_of(k);
    const double value = values_[coordinates_.place(k)];
    const double room = block.holds_chances()          ? std::min(value, 1 - value)
                        : coordinates_.is_logarithm(k) ? value
                                                       : kInfinity;
    return room > error / 100 && (room > kEdge || !block.holds_chances());
  }

  void doubt(std::size_t k, Information& information) const {
    information.unidentified.push_back(
        {Doubt::Kind::unidentified, parameter_at(coordinates_.block_of(k), coordinates_.place(k))});
  }

  [[nodiscard]] Column newton() const {
    const Matrix& vectors = eigen_.eigenvectors();
    return -vectors.lazyProduct(
        inverse_.cwiseProduct(vectors.transpose().lazyProduct(gradient_)).eval());
  }

  [[nodiscard]] std::vector<double> values_at(std::span<const double> x) const {
    std::vector<double> values = values_;
    coordinates_.set(x, values);
    return values;
  }

  bool slopes_at(std::span<const double> x, Column& slopes, const Context& context) const {
    const Pass pass = likelihood_.evaluate(values_at(x), Want::gradient, context);
    if (pass.failure) return false;
    std::vector<double> gradient = coordinates_.pull_back(x, pass.sums);
    shear_.pull_back(gradient);
    slopes.resize(units_.size());
    for (Eigen::Index j = 0; j < slopes.size(); ++j) slopes[j] = gradient[free_[j]] * units_[j];
    return true;
  }

  const Likelihood& likelihood_;
  const Coordinates& coordinates_;
  std::vector<double> values_;
  std::vector<double> x_;
  std::vector<std::size_t> free_;
  bool holds_real_ = false;
  Shear shear_;
  Column units_;  // 0 where there is no curvature
  Column gradient_;
  bool slopes_on_the_flat_ = false;
  Eigen::SelfAdjointEigenSolver<Matrix> eigen_;
  Column inverse_;  // of each eigenvalue that is above 0
};

}  // namespace sepset::learning
