#include "runtime/distributions/normal_factor.hpp"

#include <Eigen/Cholesky>
#include <cmath>

#include "runtime/formula/special.hpp"

namespace sepset::distributions {
namespace {

// Of an entry's scale. Kernels decay into subnormal numbers, which are very slow.
constexpr double kNegligibleShare = 0x1p-200;

Eigen::Index eigen_size(std::size_t n) { return static_cast<Eigen::Index>(n); }

}  // namespace

NormalFactor::NormalFactor(std::span<const double> covariance, std::span<const std::size_t> kept) {
  const auto whole = static_cast<std::size_t>(std::sqrt(static_cast<double>(covariance.size())));
  const std::size_t n = size_ = kept.empty() ? whole : kept.size();
  const auto entry = [&](std::size_t i, std::size_t j) {
    return covariance[kept.empty() ? i * whole + j : kept[i] * whole + kept[j]];
  };
  std::vector<double> sds(n);
  for (std::size_t i = 0; i < n; ++i) sds[i] = std::sqrt(std::abs(entry(i, i)));
  lower_.resize(n * n);
  for (std::size_t j = 0; j < n; ++j) {
    for (std::size_t i = j; i < n; ++i) {
      const double below = entry(i, j);
      const double gap = entry(j, i) - below;
      if (std::abs(gap) > kAsymmetryShare * sds[i] * sds[j]) {
        complaint_ = kNotSymmetric;
        culprit_ = below;
        return;
      }
      if (std::abs(below) > kNegligibleShare * sds[i] * sds[j]) lower_[j * n + i] = below + gap / 2;
    }
  }
  auto matrix = Eigen::MatrixXd::Map(lower_.data(), eigen_size(n), eigen_size(n));
  bool definite = Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>>(matrix).info() == Eigen::Success;
  for (std::size_t i = 0; i < n && definite; ++i) {
    const double root = lower_[i * (n + 1)];
    definite = root * root > kPivotShare * entry(i, i);
    constant_ += std::log(root) + formula::special::kLogRootTwoPi;
  }
  if (!definite) complaint_ = kNotDefinite;
}

formula::Symbol NormalFactor::energy(std::span<const formula::Symbol> residuals) const {
  std::vector<formula::Symbol> left(residuals.begin(), residuals.end());
  formula::Symbol squares = 0;
  for (std::size_t j = 0; j < size_; ++j) {
    const double* const column = &lower_[j * size_];
    const formula::Symbol whitened = left[j] / column[j];
    squares = squares + whitened * whitened;
    for (std::size_t i = j + 1; i < size_; ++i) {
      if (column[i] != 0) left[i] = left[i] - whitened * column[i];
    }
  }
  return squares * 0.5 + constant_;
}

// Any centre gives the same function. But far from it, its parts cancel.
Quadratic NormalFactor::energy(std::span<const double> slopes, std::span<const double> offsets,
                               std::span<const double> centre, const Context& context) const {
  using Eigen::MatrixXd, Eigen::VectorXd;
  constexpr double kRidge = 1e-12;  // the Hessian may be singular
  const Eigen::Index n = eigen_size(size_);
  const Eigen::Index k = std::ssize(slopes) / n;
  const Eigen::Index rows = std::ssize(offsets) / n;
  const auto matrix = MatrixXd::Map(lower_.data(), n, n);
  const auto factor = matrix.triangularView<Eigen::Lower>();
  const auto a = MatrixXd::Map(slopes.data(), n, k);
  MatrixXd residuals = MatrixXd::Map(offsets.data(), n, rows);

  Quadratic made;
  made.centre.resize(static_cast<std::size_t>(k));
  made.gradient.resize(made.centre.size());
  made.hessian.resize(made.centre.size() * made.centre.size());
  MatrixXd whitened = a;
  if (k > 0) {
    factor.solveInPlace(whitened);
    for (auto column : whitened.colwise()) {
      const double least = kNegligibleShare * column.cwiseAbs().maxCoeff();
      for (double& x : column) x = std::abs(x) < least ? 0 : x;
    }
    context.throw_if_stopped();
    auto hessian = MatrixXd::Map(made.hessian.data(), k, k);
    hessian.selfadjointView<Eigen::Lower>().rankUpdate(whitened.transpose(),
                                                       static_cast<double>(rows));
    context.throw_if_stopped();
    auto at = VectorXd::Map(made.centre.data(), k);
    if (!centre.empty()) {
      at = VectorXd::Map(centre.data(), k);
    } else if (MatrixXd total = residuals.rowwise().sum(); !total.isZero(0)) {
      MatrixXd damped = hessian;
      for (double& x : damped.diagonal()) x = x > 0 ? x * (1 + kRidge) : 1;
      const Eigen::LLT<Eigen::Ref<MatrixXd>> solver(damped);
      factor.solveInPlace(total);
      if (solver.info() == Eigen::Success) at = -solver.solve(whitened.transpose() * total);
    }
    residuals.colwise() += VectorXd(a * at);
  }
  factor.solveInPlace(residuals);
  VectorXd::Map(made.gradient.data(), k) =
      whitened.transpose() * VectorXd(residuals.rowwise().sum());
  made.constant = residuals.squaredNorm() / 2 + static_cast<double>(rows) * constant_;
  return made;
}

}  // namespace sepset::distributions
