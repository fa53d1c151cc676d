#include "runtime/learning/methods/coordinates.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/learning/methods/matrices.hpp"

namespace sepset::learning {
namespace {

constexpr double kLargestLogarithm = 690;

double positive_from(double x) {
  return std::exp(std::clamp(x, -kLargestLogarithm, kLargestLogarithm));
}

Matrix factor_from(const double* x, std::size_t order) {
  Matrix factor = matrix_at(x, order).triangularView<Eigen::Lower>();
  factor.diagonal() = factor.diagonal().array().min(kLargestLogarithm / 2).exp();
  return factor;
}

}  // namespace

using Space = ParameterBlock::Space;

const ParameterBlock& block_at(std::span<const ParameterBlock> blocks, std::size_t index) {
  return *std::ranges::upper_bound(blocks, index, {}, &ParameterBlock::end);
}

Coordinates::Coordinates(std::span<const ParameterBlock> blocks, const std::vector<bool>& chosen) {
  for (std::size_t b = 0; b < blocks.size(); ++b) {
    if (!chosen[b]) continue;
    blocks_.push_back(blocks[b]);
    for (std::size_t i = blocks[b].first; i < blocks[b].end(); ++i) places_.push_back(i);
  }
}

template <class Visit>
void Coordinates::for_each_parameter(Visit visit) const {
  std::size_t k = 0;
  for (const ParameterBlock& block : blocks_) {
    const std::size_t width = block.width();
    for (std::size_t i = block.first; i < block.end(); i += width, k += width) visit(block, k, i);
  }
}

const ParameterBlock& Coordinates::block_of(std::size_t k) const {
  return block_at(blocks_, places_[k]);
}

bool Coordinates::is_logarithm(std::size_t k) const {
  const ParameterBlock& block = block_of(k);
  const std::size_t within = (places_[k] - block.first) % block.width();
  return block.space == Space::positive ||
         (block.space == Space::covariance && within % (block.order + 1) == 0);
}

std::vector<double> Coordinates::of(std::span<const double> values) const {
  std::vector<double> x(size());
  for_each_parameter([&](const ParameterBlock& block, std::size_t k, std::size_t i) {
    switch (block.space) {
      case Space::real:
        x[k] = values[i];
        break;
      case Space::positive:
        x[k] = std::log(values[i]);
        break;
      case Space::probability:
        x[k] = std::asin(std::sqrt(values[i]));
        break;
      case Space::simplex:
        for (std::size_t s = 0; s < block.order; ++s) x[k + s] = std::sqrt(values[i + s]);
        break;
      case Space::covariance:
        auto factor = matrix_at(&x[k], block.order);
        factor = cholesky(matrix_at(&values[i], block.order));
        factor.diagonal() = factor.diagonal().array().log();
    }
  });
  return x;
}

void Coordinates::set(std::span<const double> x, std::span<double> values) const {
  for_each_parameter([&](const ParameterBlock& block, std::size_t k, std::size_t i) {
    switch (block.space) {
      case Space::real:
        values[i] = x[k];
        break;
      case Space::positive:
        values[i] = positive_from(x[k]);
        break;
      case Space::probability:
        values[i] = std::sin(x[k]) * std::sin(x[k]);
        break;
      case Space::simplex: {
        const double sum = std::inner_product(&x[k], &x[k] + block.order, &x[k], 0.0);
        for (std::size_t s = 0; s < block.order; ++s) values[i + s] = x[k + s] * x[k + s] / sum;
        break;
      }
      case Space::covariance:
        const Matrix factor = factor_from(&x[k], block.order);
        const Matrix product = factor.lazyProduct(factor.transpose());
        matrix_at(&values[i], block.order) = product.selfadjointView<Eigen::Lower>();
    }
  });
}

std::vector<double> Coordinates::pull_back(std::span<const double> x,
                                           std::span<const double> gradient) const {
  std::vector<double> pulled(size());
  for_each_parameter([&](const ParameterBlock& block, std::size_t k, std::size_t i) {
    switch (block.space) {
      case Space::real:
        pulled[k] = gradient[i];
        break;
      case Space::positive:
        pulled[k] = gradient[i] * positive_from(x[k]);
        break;
      case Space::probability:
        pulled[k] = gradient[i] * std::sin(2 * x[k]);
        break;
      case Space::simplex: {
        const double sum = std::inner_product(&x[k], &x[k] + block.order, &x[k], 0.0);
        double mean = 0;
        for (std::size_t s = 0; s < block.order; ++s) mean += x[k + s] * x[k + s] * gradient[i + s];
        for (std::size_t s = 0; s < block.order; ++s) {
          pulled[k + s] = 2 * x[k + s] * (gradient[i + s] - mean / sum) / sum;
        }
        break;
      }
      case Space::covariance:
        const Matrix factor = factor_from(&x[k], block.order);
        const auto slopes = matrix_at(&gradient[i], block.order);
        Matrix product = Matrix(slopes + slopes.transpose()).lazyProduct(factor);
        product.diagonal().array() *= factor.diagonal().array();
        matrix_at(&pulled[k], block.order) = product.triangularView<Eigen::Lower>();
    }
  });
  return pulled;
}

std::vector<double> Coordinates::units(std::span<const double> values,
                                       std::span<const double> curvature) const {
  std::vector<double> units(size());
  for_each_parameter([&](const ParameterBlock& block, std::size_t k, std::size_t i) {
    const std::size_t n = block.order;
    const double* const v = &values[i];
    const double* const d = &curvature[i];
    switch (block.space) {
      case Space::real:
        units[k] = *d;
        return;
      case Space::positive:
        units[k] = *d * *v * *v;
        break;
      case Space::probability:
        units[k] = 4 * *d * *v * (1 - *v);
        break;
      case Space::simplex: {
        double count = 0;
        for (std::size_t s = 0; s < n; ++s) count += d[s] * v[s] * v[s];
        std::fill_n(&units[k], n, 4 * count);
        break;
      }
      case Space::covariance:
        for (std::size_t r = 0; r < n; ++r) {
          for (std::size_t c = 0; c < r; ++c) {
            units[k + r * n + c] = (d[r * n + c] + d[c * n + r]) * v[c * n + c];
          }
          units[k + r * n + r] = 4 * d[r * n + r] * v[r * n + r] * v[r * n + r];
        }
    }
    // Logarithms and angles have a natural scale.
    for (std::size_t s = 0; s < block.width(); s += block.space == Space::covariance ? n + 1 : 1) {
      units[k + s] += 1;
    }
  });
  for (double& unit : units) unit = std::isfinite(unit) && unit > 0 ? 1 / std::sqrt(unit) : 1;
  return units;
}

}  // namespace sepset::learning
