#include "runtime/distributions/vectors.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <vector>

#include "runtime/distributions/draws.hpp"
#include "runtime/distributions/laws.hpp"
#include "runtime/distributions/normal_factor.hpp"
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
  const Symbol close = of(Op::less_equal, of(Op::abs, lower - upper), size * kAsymmetryShare);
  const Symbol sound = checked(lower, close, kNotSymmetric);
  return (sound + upper) * 0.5;
}

Symbol where(Symbol flag, Symbol value, Symbol otherwise = 0) {
  return value.value == otherwise.value ? value : of(Op::select, flag, value, otherwise);
}

// start - a . b
Symbol less_product(Symbol start, std::span<const Symbol> a, std::span<const Symbol> b) {
  for (std::size_t k = 0; k < b.size(); ++k) {
    if (!a[k].value.is(0.0) && !b[k].value.is(0.0)) start = start - a[k] * b[k];
  }
  return start;
}

// Of a covariance in which each blank element is made independent, with variance 1.
struct Cholesky {
  Cholesky(std::span<const Symbol> matrix, std::span<const Symbol> observed) {
    const std::size_t n = observed.size();
    for (std::size_t i = 0; i < n; ++i) {
      std::vector<Symbol>& row = below.emplace_back();
      for (std::size_t j = 0; j < i; ++j) {
        const Symbol entry =
            where(observed[i], where(observed[j], symmetric_entry(matrix, n, i, j)));
        const Symbol left = less_product(entry, row, below[j]);
        row.push_back(left.value.is(0.0) ? left : left * reciprocals[j]);
      }
      const Symbol variance = where(observed[i], matrix[i * (n + 1)], 1);
      const Symbol left = less_product(variance, row, row);
      const Symbol pivot = checked(left, of(Op::less, variance * kPivotShare, left), kNotDefinite);
      reciprocals.push_back(1 / of(Op::sqrt, pivot));
      log_determinant = log_determinant + ln(of(Op::rough, pivot));
    }
  }

  std::vector<std::vector<Symbol>> below;  // the diagonal
  std::vector<Symbol> reciprocals;         // of the diagonal
  Symbol log_determinant = 0;
};

}  // namespace

Symbol multi_normal_energy(std::span<const Symbol> y, std::span<const Symbol> mean,
                           std::span<const Symbol> covariance, std::span<const Symbol> observed) {
  const Cholesky factor(covariance, observed);
  std::vector<Symbol> whitened;
  Symbol squares = 0;
  Symbol count = 0;
  for (std::size_t i = 0; i < y.size(); ++i) {
    const Symbol left = less_product(where(observed[i], y[i] - mean[i]), factor.below[i], whitened);
    whitened.push_back(left.value.is(0.0) ? left : left * factor.reciprocals[i]);
    squares = squares + whitened[i] * whitened[i];
    count = count + observed[i];
  }
  Symbol constant = factor.log_determinant * 0.5 + count * formula::special::kLogRootTwoPi;
  if (!count.value.is(static_cast<double>(y.size()))) {
    // The whole has a say only if it is wrong.
    Symbol whole = Cholesky(covariance, std::vector<Symbol>(y.size(), 1)).reciprocals.back();
    for (const Symbol& element : mean) whole = whole * 0 + element;
    constant = constant + of(Op::held, whole) * 0;
  }
  return squares * 0.5 + constant;
}

// The blank elements merge into one, which has the sum of their weights.
Symbol dirichlet_energy(std::span<const Symbol> y, std::span<const Symbol> weights,
                        std::span<const Symbol> observed) {
  Symbol log_gammas = 0;
  Symbol log_powers = 0;
  const auto include = [&](Symbol flag, Symbol share, Symbol weight) {
    log_gammas = log_gammas + where(flag, of(Op::lgamma, weight));
    log_powers = log_powers + where(flag, log_power(weight - 1, ln(share)));
  };
  Symbol total = 0;
  Symbol other_share = 1;
  Symbol other_weight = 0;
  for (std::size_t k = 0; k < y.size(); ++k) {
    include(observed[k], y[k], weights[k]);
    total = total + weights[k];
    other_share = other_share - where(observed[k], y[k]);
    other_weight = other_weight + where(observed[k], 0, weights[k]);
  }
  include(other_weight, of(Op::maximum, other_share, 0), other_weight);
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
