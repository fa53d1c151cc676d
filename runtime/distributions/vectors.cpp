#include "runtime/distributions/vectors.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>

#include "runtime/distributions/draws.hpp"
#include "runtime/distributions/laws.hpp"
#include "runtime/formula/special.hpp"

namespace sepset::distributions {
namespace {

using formula::Op;

// Both halves of the matrix count alike, so that its gradient is symmetric too.
Symbol symmetric_entry(std::span<const Symbol> matrix, std::size_t n, std::size_t i,
                       std::size_t j) {
  const Symbol lower = matrix[i * n + j];
  const Symbol upper = matrix[j * n + i];
  if (lower.value == upper.value) return lower;
  const Symbol size =
      of(Op::sqrt, of(Op::abs, matrix[i * n + i])) * of(Op::sqrt, of(Op::abs, matrix[j * n + j]));
  const Symbol close = of(Op::less_equal, of(Op::abs, lower - upper), size * 1e-6);
  const Symbol sound = checked(
      lower, close,
      "a covariance matrix must be symmetric, but {} differs from its mirror across the diagonal");
  return (sound + upper) * 0.5;
}

}  // namespace

// With the observed elements first, the factor's leading rows are those of their own covariance.
Symbol multi_normal_energy(std::span<const Symbol> y, std::span<const Symbol> mean,
                           std::span<const Symbol> covariance, const std::vector<bool>& observed) {
  constexpr double kRoundingShare = 0x1p-46;  // of a variance: a pivot below it is really 0
  const std::size_t n = y.size();
  std::vector<std::size_t> order;
  for (const bool wanted : {true, false}) {
    for (std::size_t i = 0; i < n; ++i) {
      if (observed[i] == wanted) order.push_back(i);
    }
  }
  std::vector<std::vector<Symbol>> factor(n);  // below the diagonal
  std::vector<Symbol> reciprocals;             // of the diagonal
  std::vector<Symbol> whitened;
  Symbol squares = 0;
  Symbol constant = 0;
  for (std::size_t i = 0; i < n; ++i) {
    std::vector<Symbol>& row = factor[i];
    const auto remainder = [&](Symbol start, std::span<const Symbol> other) {
      for (std::size_t k = 0; k < other.size(); ++k) {
        if (!row[k].value.is(0.0)) start = start - row[k] * other[k];
      }
      return start;
    };
    for (std::size_t j = 0; j < i; ++j) {
      const Symbol left = remainder(symmetric_entry(covariance, n, order[i], order[j]), factor[j]);
      row.push_back(left.value.is(0.0) ? left : left * reciprocals[j]);
    }
    const Symbol variance = covariance[order[i] * (n + 1)];
    const Symbol left = remainder(variance, row);
    const Symbol pivot = checked(left, of(Op::less, variance * kRoundingShare, left),
                                 "a covariance matrix must be positive definite, but this one has "
                                 "a direction without a positive variance");
    reciprocals.push_back(1 / of(Op::sqrt, pivot));
    if (!observed[order[i]]) {
      constant = constant + pivot * 0 + mean[order[i]] * 0;  // only their errors count
      continue;
    }
    whitened.push_back(remainder(y[order[i]] - mean[order[i]], whitened) * reciprocals[i]);
    squares = squares + whitened[i] * whitened[i];
    constant = constant + (ln(pivot) * 0.5 + formula::special::kLogRootTwoPi);
  }
  return squares * 0.5 + constant;
}

// The elements that are not observed merge into one, which has the sum of their weights.
Symbol dirichlet_energy(std::span<const Symbol> y, std::span<const Symbol> weights,
                        const std::vector<bool>& observed) {
  Symbol total = 0;
  Symbol log_gammas = 0;
  Symbol log_powers = 0;
  const auto include = [&](Symbol share, Symbol weight) {
    total = total + weight;
    log_gammas = log_gammas + of(Op::lgamma, weight);
    log_powers = log_powers + log_power(weight - 1, ln(share));
  };
  Symbol other_share = 1;
  Symbol other_weight = 0;
  for (std::size_t k = 0; k < y.size(); ++k) {
    if (observed[k]) {
      include(y[k], weights[k]);
      other_share = other_share - y[k];
    } else {
      other_weight = other_weight + weights[k];
    }
  }
  if (!other_weight.value.is(0.0)) include(of(Op::maximum, other_share, 0), other_weight);
  return log_gammas - of(Op::lgamma, total) - log_powers;
}

bool draw_multi_normal(Random& random, std::span<const double> mean,
                       std::span<const double> covariance, std::span<double> y) {
  const auto n = static_cast<Eigen::Index>(mean.size());
  const Eigen::LLT<Eigen::MatrixXd> factor(Eigen::MatrixXd::Map(covariance.data(), n, n));
  if (factor.info() != Eigen::Success) return false;
  Eigen::VectorXd z(n);
  for (double& element : z) element = draw_normal(random);
  Eigen::VectorXd::Map(y.data(), n) = Eigen::VectorXd::Map(mean.data(), n) + factor.matrixL() * z;
  return true;
}

void draw_dirichlet(Random& random, std::span<const double> weights, std::span<double> y) {
  for (std::size_t k = 0; k < y.size(); ++k) y[k] = draw_log_gamma(random, weights[k]);
  const double largest = std::ranges::max(y);
  double sum = 0;
  for (double& element : y) {
    element = std::exp(element - largest);
    sum += element;
  }
  for (double& element : y) element /= sum;
}

}  // namespace sepset::distributions
