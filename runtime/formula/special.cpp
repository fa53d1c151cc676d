#include "runtime/formula/special.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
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
  if (!(shape > 0) || std::isinf(shape)) return kUndefined;
  if (x <= 0 || std::isinf(x)) return x > 0 ? 1 : 0;
  return boost::math::gamma_p(shape, x, Quiet());
}

}  // namespace sepset::formula::special
