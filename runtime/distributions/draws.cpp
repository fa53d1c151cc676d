#include "runtime/distributions/draws.hpp"

#include <algorithm>
#include <boost/random/binomial_distribution.hpp>
#include <boost/random/exponential_distribution.hpp>
#include <boost/random/gamma_distribution.hpp>
#include <boost/random/normal_distribution.hpp>
#include <boost/random/poisson_distribution.hpp>
#include <cmath>
#include <numeric>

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

// Marsaglia and Tsang (2000), several times as fast as Boost's.
double draw_gamma(Random& random, double shape) {
  const double d = shape - 1.0 / 3;
  const double c = 1 / std::sqrt(9 * d);
  for (;;) {
    const double z = draw_normal(random);
    const double root = 1 + c * z;
    if (root <= 0) continue;
    const double v = root * root * root;
    const double u = random.uniform();
    const double square = z * z;
    if (u < 1 - 0.0331 * square * square || std::log(u) < square / 2 + d * (1 - v + std::log(v)))
      return d * v;
  }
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

std::size_t draw_by_weight(Random& random, std::span<const double> weights) {
  const double mark = random.uniform() * std::accumulate(weights.begin(), weights.end(), 0.0);
  std::size_t position = 0;
  double sum = 0;
  for (const double weight : weights.first(weights.size() - 1)) {
    sum += weight;
    position += sum <= mark ? 1 : 0;
  }
  return position;
}

std::size_t draw_by_energy(Random& random, std::span<double> energies) {
  const double least = std::ranges::min(energies);
  for (double& energy : energies) energy = std::exp(least - energy);
  return draw_by_weight(random, energies);
}

}  // namespace sepset::distributions
