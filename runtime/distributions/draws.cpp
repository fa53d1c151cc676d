#include "runtime/distributions/draws.hpp"

#include <boost/random/binomial_distribution.hpp>
#include <boost/random/exponential_distribution.hpp>
#include <boost/random/gamma_distribution.hpp>
#include <boost/random/normal_distribution.hpp>
#include <boost/random/poisson_distribution.hpp>
#include <cmath>

// Boost's distributions, unlike the standard library's, give the same numbers everywhere.
namespace sepset::distributions {
namespace {

// Past this a count's logarithms lose their digits, and its skew no longer shows.
constexpr double kNormalCount = 1e11;

struct BitSource {
  using result_type = std::uint64_t;  // NOLINT(readability-identifier-naming)
  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return ~result_type{0}; }
  result_type operator()() const { return random.bits(); }

  Random& random;
};

template <class Distribution>
double draw_from(Distribution distribution, Random& random) {
  BitSource source{random};
  return static_cast<double>(distribution(source));
}

}  // namespace

double draw_normal(Random& random) {
  return draw_from(boost::random::normal_distribution<>(), random);
}

double draw_exponential(Random& random) {
  return draw_from(boost::random::exponential_distribution<>(), random);
}

// Gamma(a) is Gamma(a + 1) U^(1 / a).
double draw_log_gamma(Random& random, double shape) {
  if (shape >= 1) return std::log(draw_from(boost::random::gamma_distribution<>(shape), random));
  const double larger = draw_log_gamma(random, shape + 1);
  return larger - draw_exponential(random) / shape;
}

double draw_poisson(Random& random, double rate) {
  if (rate == 0 || std::isinf(rate)) return rate;
  if (rate > kNormalCount) return std::round(rate + std::sqrt(rate) * draw_normal(random));
  return draw_from(boost::random::poisson_distribution<std::int64_t>(rate), random);
}

double draw_binomial(Random& random, double n, double p) {
  if (n <= kNormalCount) {
    using Binomial = boost::random::binomial_distribution<std::int64_t>;
    return draw_from(Binomial(static_cast<std::int64_t>(n), p), random);
  }
  if (p > 0.5) return n - draw_binomial(random, n, 1 - p);
  if (p < 1e-5) return draw_poisson(random, n * p);
  return std::round(n * p + std::sqrt(n * p * (1 - p)) * draw_normal(random));
}

}  // namespace sepset::distributions
