#include "runtime/engines/mcmc/metric.hpp"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "runtime/engines/mcmc/leapfrog_kernels.hpp"

namespace sepset::continuous {
namespace {

using Eigen::MatrixXd;
using Spectrum = Eigen::SelfAdjointEigenSolver<MatrixXd>;

MatrixXd product_of(const MatrixXd& a, const MatrixXd& b) { return a * b; }

MatrixXd matrix_power(const Spectrum& spectrum, double power) {
  const MatrixXd& vectors = spectrum.eigenvectors();
  const double least = 1e-16 * spectrum.eigenvalues().maxCoeff();
  const Eigen::VectorXd powers = spectrum.eigenvalues().array().max(least).pow(power);
  return product_of(vectors * powers.asDiagonal(), vectors.transpose());
}

// An orthonormal basis of the columns' span.
MatrixXd basis_of(const MatrixXd& columns) {
  const Spectrum gram(product_of(columns.transpose(), columns));
  const Eigen::VectorXd& values = gram.eigenvalues();
  const Eigen::Index rank = (values.array() > 1e-10 * values.maxCoeff()).count();
  const Eigen::VectorXd norms = values.tail(rank).array().rsqrt();
  return product_of(columns, gram.eigenvectors().rightCols(rank) * norms.asDiagonal());
}

}  // namespace

void Metric::guess(std::span<const double> gradient) {
  for (std::size_t i = 0; i < scales_.size(); ++i)
    scales_[i] =
        std::isnormal(gradient[i]) ? 1 / std::sqrt(std::max(std::abs(gradient[i]), 1e-2)) : 1;
}

double Metric::fit(std::span<double> draws, std::span<double> gradients,
                   std::size_t most_directions) {
  constexpr double kLargestChange = 1e4;  // where the gradient hardly varies
  constexpr Eigen::Index kWidestSpace = 96;
  constexpr double kLeastStretch = 1.8;  // of a variance, to be worth its cost
  const Eigen::Index size = std::ssize(scales_);
  const Eigen::Index count = std::ssize(draws) / size;
  Eigen::Map<MatrixXd> x(draws.data(), size, count);
  Eigen::Map<MatrixXd> g(gradients.data(), size, count);
  x.colwise() -= Eigen::VectorXd(x.rowwise().mean());
  g.colwise() -= Eigen::VectorXd(g.rowwise().mean());
  const Eigen::VectorXd spreads = x.rowwise().squaredNorm();
  const Eigen::VectorXd forces = g.rowwise().squaredNorm();
  for (Eigen::Index i = 0; i < size; ++i) {
    // Between walls there may be no force at all.
    const double sd = std::sqrt(spreads[i] / static_cast<double>(count));
    const double scale = std::sqrt(std::sqrt(spreads[i]) / std::sqrt(forces[i]));
    if (sd > 0 && scale > 0)
      scales_[i] = std::min(scale, sd * (forces[i] > 0 ? kLargestChange : 1));
  }
  stretches_.clear();
  directions_.clear();
  double work = 4.0 * static_cast<double>(size * count);
  if (most_directions == 0 || size == 1) return work;

  const Eigen::Map<const Eigen::VectorXd> scales(scales_.data(), size);
  const bool whole = size <= kWidestSpace;
  const Eigen::Index used = whole ? count : std::min(count, kWidestSpace / 2);
  MatrixXd both(size, 2 * used);
  for (Eigen::Index j = 0; j < used; ++j) {
    both.col(j) = x.col(j * count / used).cwiseQuotient(scales);
    both.col(used + j) = g.col(j * count / used).cwiseProduct(scales);
  }
  if (!both.allFinite() || both.isZero(0)) return work;
  const MatrixXd basis = whole ? MatrixXd() : basis_of(both);
  if (!whole) both = product_of(basis.transpose(), both);
  // With few draws for the dimension, both covariances are shrunk toward the scales alone.
  const double ridge = static_cast<double>(size) * (used > 2 * size ? 1e-9 : 0.3);
  const auto scatter_of = [&](const MatrixXd& part) {
    MatrixXd sum = product_of(part, part.transpose());
    sum.diagonal().array() += ridge;
    return sum;
  };
  const Spectrum force(scatter_of(both.rightCols(used)));
  const MatrixXd root = matrix_power(force, 0.5);
  const MatrixXd inverse_root = matrix_power(force, -0.5);
  const Spectrum middle(product_of(product_of(root, scatter_of(both.leftCols(used))), root));
  const Spectrum covariance(
      product_of(product_of(inverse_root, matrix_power(middle, 0.5)), inverse_root));
  const auto width = static_cast<double>(both.rows());
  work += width * width * (8 * width + 100 + (whole ? 0 : 0.5 * static_cast<double>(size)));

  const Eigen::VectorXd& values = covariance.eigenvalues();
  if (!values.allFinite() || values[0] <= 0) return work;
  std::vector<Eigen::Index> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  const auto excess = [&](Eigen::Index k) { return std::max(values[k], 1 / values[k]); };
  std::ranges::stable_sort(order, std::greater(), excess);
  for (const Eigen::Index k : order) {
    if (excess(k) < kLeastStretch || stretches_.size() == most_directions) break;
    MatrixXd direction = covariance.eigenvectors().col(k);
    if (!whole) direction = product_of(basis, direction);
    directions_.insert(directions_.end(), direction.data(), direction.data() + size);
    stretches_.push_back(std::sqrt(values[k]) - 1);
  }
  return work;
}

void Metric::advance(double step, const double* momentum, double* u) const {
  const std::size_t size = scales_.size();
  add_scaled_product(step, scales_.data(), momentum, size, u);
  for (std::size_t k = 0; k < stretches_.size(); ++k) {
    const double* const direction = &directions_[k * size];
    add_scaled_product(step * stretches_[k] * inner_product(direction, momentum, size),
                       scales_.data(), direction, size, u);
  }
}

void Metric::whiten(double* gradient) const {
  const std::size_t size = scales_.size();
  for (std::size_t i = 0; i < size; ++i) gradient[i] *= scales_[i];
  for (std::size_t k = 0; k < stretches_.size(); ++k) {
    const double* const direction = &directions_[k * size];
    add_scaled(stretches_[k] * inner_product(direction, gradient, size), direction, size, gradient);
  }
}

}  // namespace sepset::continuous
