#include "runtime/formula/special.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <boost/math/special_functions/polygamma.hpp>
#include <cmath>
#include <numbers>

namespace sepset::formula::special {
namespace {

namespace policies = boost::math::policies;
using Quiet = policies::policy<
    policies::domain_error<policies::ignore_error>, policies::pole_error<policies::ignore_error>,
    policies::overflow_error<policies::ignore_error>,
    policies::rounding_error<policies::ignore_error>,
    policies::evaluation_error<policies::ignore_error>, policies::promote_double<false>>;

constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();
constexpr double kLogZero = -std::numeric_limits<double>::infinity();
constexpr double kFarTail = 1e-280;  // from here on, Boost's probabilities may have underflowed

// Past this, Boost's series run out of terms before they settle.
bool is_shape(double shape) { return shape > 0 && shape <= 1e10; }

// ln(1 + r(1) + r(1) r(2) + ...), while the terms shrink. What is left of a slow series is as good
// as geometric.
template <class Ratio>
double log_series(Ratio ratio) {
  constexpr int kMostTerms = 100'000;
  double sum = 1;
  double term = 1;
  for (int n = 1; std::abs(term) > 1e-17 * sum; ++n) {
    const double r = ratio(n);
    if (!(std::abs(r) < 1)) break;
    term *= r;
    if (n == kMostTerms) return std::log(sum + term / (1 - r));
    sum += term;
  }
  return std::log(sum);
}

}  // namespace

double log_gamma(double x) {
  int sign = 0;  // std::lgamma writes it to a global
  return lgamma_r(x, &sign);
}

double polygamma(double x, double n) {
  constexpr double kHighestOrder = 20;
  if (!std::isfinite(x) || n < 0 || n > kHighestOrder || (x <= 0 && x == std::floor(x))) {
    return kUndefined;
  }
  return boost::math::polygamma(static_cast<int>(n), x, Quiet());
}

double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

double log_normal_cdf(double x) {
  if (x > 0) return std::log1p(-normal_cdf(-x));
  if (x > -30) return std::log(normal_cdf(x));
  // Laplace's continued fraction for the density over the tail.
  double ratio = -x;
  for (int k = 8; k > 0; --k) ratio = k / ratio - x;
  return -x * x / 2 - kLogRootTwoPi - std::log(ratio);
}

double student_cdf(double x, double degrees) {
  if (!(degrees > 0) || std::isinf(degrees)) return kUndefined;
  if (std::isinf(x * x)) return x > 0 ? 1 : 0;
  return cdf(boost::math::students_t_distribution<double, Quiet>(degrees), x);
}

double gamma_cdf(double x, double shape) {
  if (!is_shape(shape)) return kUndefined;
  if (x <= 0 || std::isinf(x)) return x > 0 ? 1 : 0;
  return boost::math::gamma_p(shape, x, Quiet());
}

double log_gamma_cdf(double x, double shape) {
  const double p = gamma_cdf(x, shape);
  if (!(p < kFarTail) || x <= 0) return std::log(p);
  return shape * std::log(x) - x - log_gamma(shape + 1) +
         log_series([&](int n) { return x / (shape + n); });
}

double log_gamma_tail(double x, double shape) {
  if (!is_shape(shape)) return kUndefined;
  if (x <= 0 || std::isinf(x)) return x > 0 ? kLogZero : 0;
  const double q = boost::math::gamma_q(shape, x, Quiet());
  if (!(q < kFarTail)) return std::log(q);
  return (shape - 1) * std::log(x) - x - log_gamma(shape) +
         log_series([&](int n) { return (shape - n) / x; });
}

double log_beta_cdf(double x, double a, double b) {
  if (!is_shape(a) || !is_shape(b)) return kUndefined;
  if (x <= 0 || x >= 1) return x > 0 ? 0 : kLogZero;
  const double p = boost::math::ibeta(a, b, x, Quiet());
  if (!(p < kFarTail)) return std::log(p);
  return a * std::log(x) + b * std::log1p(-x) + log_gamma(a + b) - log_gamma(a + 1) - log_gamma(b) +
         log_series([&](int n) { return x * (a + b + n - 1) / (a + n); });
}

}  // namespace sepset::formula::special
