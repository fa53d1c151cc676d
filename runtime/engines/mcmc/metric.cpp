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
MatrixXd basis_of(MatrixXd columns) {
  for (auto column : columns.colwise()) column.normalize();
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

void Metric::fit_scales(std::span<double> draws, std::span<double> gradients) {
  constexpr double kLargestChange = 1e4;  // where the gradient hardly varies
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
  const Eigen::Map<const Eigen::ArrayXd> scales(scales_.data(), size);
  x.array().colwise() /= scales;
  g.array().colwise() *= scales;
}

double Metric::fit_directions(std::span<const double> draws, std::span<const double> gradients,
                              std::span<const double> space, std::size_t most) {
  constexpr double kLeastStretch = 1.8;  // of a variance, to be worth its cost
  const Eigen::Index size = std::ssize(scales_);
  const Eigen::Index count = std::ssize(draws) / size;
  const bool whole = space.empty() && scales_.size() <= kWidestSpace;
  const bool sampled = space.empty() && !whole;
  const Eigen::Index used = sampled ? std::min<Eigen::Index>(count, kWidestSpace / 2) : count;
  MatrixXd both(size, 2 * used);
  for (Eigen::Index j = 0; j < used; ++j) {
    std::copy_n(&draws[j * count / used * size], size, both.col(j).data());
    std::copy_n(&gradients[j * count / used * size], size, both.col(used + j).data());
  }
  MatrixXd basis =
      sampled ? both : MatrixXd(MatrixXd::Map(space.data(), size, std::ssize(space) / size));
  if (size == 1 || !both.allFinite() || !basis.allFinite() || both.isZero(0)) return 0;
  if (!whole) {
    basis = basis_of(std::move(basis));
    both = product_of(basis.transpose(), both);
  }
  // With few draws for the dimension, both covariances are shrunk toward the scales alone.
  const bool plenty = !sampled && 2 * used > 3 * both.rows();
  const double ridge = plenty ? 1e-9 : 0.3 * static_cast<double>(sampled ? size : both.rows());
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
  const double work = width * (width * (8 * width + 100) + 0.5 * static_cast<double>(size * used));

  const Eigen::VectorXd& values = covariance.eigenvalues();
  if (!values.allFinite() || values[0] <= 0) return work;
  std::vector<Eigen::Index> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  const auto excess = [&](Eigen::Index k) { return std::max(values[k], 1 / values[k]); };
  std::ranges::stable_sort(order, std::greater(), excess);
  for (const Eigen::Index k : order) {
    if (excess(k) < kLeastStretch || stretches_.size() == most) break;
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
