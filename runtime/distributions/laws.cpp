#include "runtime/distributions/laws.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "runtime/distributions/draws.hpp"
#include "runtime/formula/special.hpp"
#include "runtime/graph/ids.hpp"

// Terms in the parameters alone are grouped, so that they are computed once for all the data.
namespace sepset::distributions {
namespace {

using formula::Bounds, formula::Op, formula::special::kLogRootTwoPi;
using X = Symbol;
using Parameters = Law::Parameters;
using Values = std::span<const double>;

X is_count(X y) {
  return of(Op::all, of(Op::less_equal, 0, y), of(Op::equal, y, of(Op::floor, y)));
}

// ln(p^k / k!), where 0^0 is 1.
X log_series_term(X k, X log_p) {
  return of(Op::select, of(Op::equal, k, 0), 0, k * log_p) - of(Op::log_factorial, k);
}

// ln(Γ(a + b) / (Γ(a) a^b)). For a large, the logarithms would cancel, and Stirling's series
// serves.
X log_gamma_ratio(X a, X b) {
  const X sum = a + b;
  return of(Op::select, of(Op::less, a, 1000), of(Op::lgamma, sum) - of(Op::lgamma, a) - b * ln(a),
            (sum - 0.5) * of(Op::log1p, b / a) - b + (1 / sum - 1 / a) / 12);
}

// ln(1 - e^x)
X log_complement(X x) { return ln(-of(Op::expm1, x)); }

// The energies.

X binomial(X y, Parameters parameters) {
  const X n = parameters[0];
  const X p = parameters[1];
  const X log_mass = of(Op::log_factorial, n) +
                     (log_series_term(y, ln(p)) + log_series_term(n - y, of(Op::log1p, -p)));
  // Infinite past n, unless a parameter is wrong.
  return of(Op::select, of(Op::all, is_count(y), of(Op::less_equal, y, n)), -log_mass,
            n + p + kInfinity);
}

X poisson(X y, Parameters p) {
  return of(Op::select, is_count(y), p[0] - log_series_term(y, ln(p[0])), kInfinity);
}

X negative_binomial(X y, Parameters p) {
  const X mean = p[0];
  const X r = p[1];
  const X energy =
      (r + y) * of(Op::log1p, mean / r) - log_series_term(y, ln(mean)) - log_gamma_ratio(r, y);
  return of(Op::select, is_count(y), energy, kInfinity);
}

X uniform(X y, Parameters p) {
  const X inside = of(Op::minimum, of(Op::less_equal, p[0], y), of(Op::less_equal, y, p[1]));
  return of(Op::select, inside, ln(p[1] - p[0]), kInfinity);
}

X normal(X y, Parameters p) {
  const X z = (y - p[0]) / p[1];
  return z * z * 0.5 + (ln(p[1]) + kLogRootTwoPi);
}

X laplace(X y, Parameters p) {
  return of(Op::abs, y - p[0]) / p[1] + (ln(p[1]) + std::numbers::ln2);
}

X cauchy(X y, Parameters p) {
  const X z = (y - p[0]) / p[1];
  return of(Op::log1p, of(Op::rough, z * z)) + (ln(p[1]) + std::log(std::numbers::pi));
}

X student(X y, Parameters p) {
  const X z = (y - p[1]) / p[2];
  return of(Op::log1p, of(Op::rough, z * z / p[0])) * ((p[0] + 1) * 0.5) +
         (ln(p[2]) + (kLogRootTwoPi - log_gamma_ratio(p[0] * 0.5, 0.5)));
}

X exponential(X y, Parameters p) { return p[0] * y - ln(p[0]); }

X gamma(X y, Parameters p) {
  return p[1] * y - log_power(p[0] - 1, ln(y)) + (of(Op::lgamma, p[0]) - p[0] * ln(p[1]));
}

X weibull(X y, Parameters p) {
  return of(Op::power, y / p[1], p[0]) - log_power(p[0] - 1, ln(y)) + (p[0] * ln(p[1]) - ln(p[0]));
}

X log_normal(X y, Parameters p) { return normal(ln(y), p) + ln(y); }

X beta(X y, Parameters p) {
  const X log_beta = of(Op::lgamma, p[0]) + of(Op::lgamma, p[1]) - of(Op::lgamma, p[0] + p[1]);
  return log_beta - log_power(p[0] - 1, ln(y)) - log_power(p[1] - 1, of(Op::log1p, -y));
}

// The shares that a narrower domain keeps.

X normal_log_cdf(X z, Parameters /*p*/) { return of(Op::log_normal_cdf, z); }
X cauchy_log_cdf(X z, Parameters /*p*/) { return ln(of(Op::atan2, 1, -z) / std::numbers::pi); }
X student_log_cdf(X z, Parameters p) { return ln(of(Op::student_cdf, z, p[0])); }
X laplace_log_cdf(X z, Parameters /*p*/) {
  return of(Op::select, of(Op::less, z, 0), z - std::numbers::ln2,
            of(Op::log1p, of(Op::exp, -z) * -0.5));
}

// For a symmetric law, whose last two parameters are its centre and its scale.
template <X (*kLogCdf)(X, Parameters)>
X symmetric_share(Bounds bounds, Parameters p) {
  const X centre = p[p.size() - 2];
  const X scale = p.back();
  if (bounds.high == kInfinity) {
    return centre.value.is(0.0) ? -std::numbers::ln2 : kLogCdf(centre / scale, p);
  }
  // Mirrored into the lower tail, where the two probabilities keep their digits.
  const X top = of(Op::select, of(Op::less, centre, 0.5), centre, 1 - centre);
  const X upper = kLogCdf(top / scale, p);
  return upper + log_complement(kLogCdf((top - 1) / scale, p) - upper);
}

X uniform_share(Bounds bounds, Parameters p) {
  const X width = of(Op::minimum, p[1], bounds.high) - of(Op::maximum, p[0], 0);
  return ln(checked(width, of(Op::less, 0, width),
                    "this interval lies outside the domain of its variable")) -
         ln(p[1] - p[0]);
}

X exponential_share(Bounds /*unit*/, Parameters p) { return log_complement(-p[0]); }
X gamma_share(Bounds /*unit*/, Parameters p) { return ln(of(Op::gamma_cdf, p[1], p[0])); }
X weibull_share(Bounds /*unit*/, Parameters p) {
  return log_complement(-of(Op::power, p[1], -p[0]));
}
X log_normal_share(Bounds /*unit*/, Parameters p) { return of(Op::log_normal_cdf, -p[0] / p[1]); }

// The tails. Each is worked out by itself, since the complement of the other would lose its digits.

template <X (*kLogCdf)(X, Parameters)>
X symmetric_tail(X y, bool upper, Parameters p) {
  const X z = (y - p[p.size() - 2]) / p.back();
  return kLogCdf(upper ? -z : z, p);
}

// With many degrees of freedom, student_cdf underflows as the normal's does.
X student_far_log_cdf(X z, Parameters p) {
  const X far = of(Op::minimum, z, -30);
  return of(Op::select, of(Op::less, z, -30),
            of(Op::log_beta_cdf, p[0] / (p[0] + far * far), p[0] * 0.5, 0.5) - std::numbers::ln2,
            student_log_cdf(of(Op::maximum, z, -30), p));
}

X beta_tail(X y, bool upper, Parameters p) {
  return upper ? of(Op::log_beta_cdf, 1 - y, p[1], p[0]) : of(Op::log_beta_cdf, y, p[0], p[1]);
}

X gamma_tail(X y, bool upper, Parameters p) {
  return of(upper ? Op::log_gamma_tail : Op::log_gamma_cdf, y * p[1], p[0]);
}

X binomial_tail(X y, bool upper, Parameters p) {
  return of(Op::select, of(Op::less, y, p[0]), beta_tail(p[1], !upper, std::array{y + 1, p[0] - y}),
            upper ? -kInfinity : 0);
}

X poisson_tail(X y, bool upper, Parameters p) {
  return of(upper ? Op::log_gamma_cdf : Op::log_gamma_tail, p[0], y + 1);
}

X negative_binomial_tail(X y, bool upper, Parameters p) {
  return beta_tail(p[0] / (p[0] + p[1]), !upper, std::array{y + 1, p[1]});
}

X uniform_tail(X y, bool upper, Parameters p) {
  const X share = (upper ? p[1] - y : y - p[0]) / (p[1] - p[0]);
  return ln(of(Op::minimum, of(Op::maximum, share, 0), 1));
}

X tail_of_hazard(X hazard, bool upper) { return upper ? -hazard : log_complement(-hazard); }
X exponential_tail(X y, bool upper, Parameters p) { return tail_of_hazard(p[0] * y, upper); }
X weibull_tail(X y, bool upper, Parameters p) {
  return tail_of_hazard(of(Op::power, y / p[1], p[0]), upper);
}
X log_normal_tail(X y, bool upper, Parameters p) {
  return symmetric_tail<normal_log_cdf>(ln(y), upper, p);
}

// ln(e^a - e^b), where b is at most a but for rounding.
X log_difference(X a, X b) {
  return of(Op::select, of(Op::equal, a, -kInfinity), -kInfinity,
            a + log_complement(of(Op::minimum, b - a, 0)));
}

// The draws that are a transformation of others.

double draw_laplace(Random& random, Values p) {
  const double distance = p[1] * draw_exponential(random);
  return random.below(2) == 0 ? p[0] - distance : p[0] + distance;
}

double draw_student(Random& random, Values p) {
  const double log_variance = std::log(p[0] / 2) - draw_log_gamma(random, p[0] / 2);
  return p[1] + p[2] * draw_normal(random) * std::exp(log_variance / 2);
}

double draw_beta(Random& random, Values p) {
  const double first = draw_log_gamma(random, p[0]);
  return 1 / (1 + std::exp(draw_log_gamma(random, p[1]) - first));
}

constexpr Bounds kHalfLine{.low = 0};

bool cuts(Bounds bounds, Bounds support) {
  return (bounds.low >= 0 && support.low < 0) || bounds.high < support.high;
}

}  // namespace

// clang-format off
constexpr Law kBinomial{binomial, binomial_tail, [](Random& r, Values p) { return draw_binomial(r, p[0], p[1]); }};
constexpr Law kPoisson{poisson, poisson_tail, [](Random& r, Values p) { return draw_poisson(r, p[0]); }};
constexpr Law kNegativeBinomial{negative_binomial, negative_binomial_tail,
    [](Random& r, Values p) { return draw_poisson(r, p[0] / p[1] * std::exp(draw_log_gamma(r, p[1]))); }};
constexpr Law kUniform{uniform, uniform_tail,
    [](Random& r, Values p) { return std::lerp(p[0], p[1], r.uniform()); }, {}, uniform_share};
constexpr Law kNormal{normal, symmetric_tail<normal_log_cdf>,
    [](Random& r, Values p) { return p[0] + p[1] * draw_normal(r); }, {}, symmetric_share<normal_log_cdf>};
constexpr Law kLaplace{laplace, symmetric_tail<laplace_log_cdf>, draw_laplace, {}, symmetric_share<laplace_log_cdf>};
constexpr Law kCauchy{cauchy, symmetric_tail<cauchy_log_cdf>,
    [](Random& r, Values p) { return p[0] + p[1] * std::tan(std::numbers::pi * r.uniform()); }, {}, symmetric_share<cauchy_log_cdf>};
constexpr Law kStudentT{student, symmetric_tail<student_far_log_cdf>, draw_student, {}, symmetric_share<student_log_cdf>};
constexpr Law kExponential{exponential, exponential_tail,
    [](Random& r, Values p) { return draw_exponential(r) / p[0]; }, kHalfLine, exponential_share};
constexpr Law kGamma{gamma, gamma_tail,
    [](Random& r, Values p) { return std::exp(draw_log_gamma(r, p[0]) - std::log(p[1])); }, kHalfLine, gamma_share};
constexpr Law kWeibull{weibull, weibull_tail,
    [](Random& r, Values p) { return p[1] * std::pow(draw_exponential(r), 1 / p[0]); }, kHalfLine, weibull_share};
constexpr Law kLogNormal{log_normal, log_normal_tail,
    [](Random& r, Values p) { return std::exp(kNormal.draw(r, p)); }, {.low = std::numeric_limits<double>::min()}, log_normal_share};
constexpr Law kBeta{beta, beta_tail, draw_beta, {0, 1}};
// clang-format on

Symbol Law::energy_within(Bounds bounds, Symbol y, Parameters parameters) const {
  Symbol result = energy(y, parameters);
  if (cuts(bounds, support)) result = result + log_share(bounds, parameters);
  if (support.high < bounds.high) {
    result = of(Op::select, of(Op::less_equal, y, support.high), result, kInfinity);
  }
  if (support.low > bounds.low) {
    result = of(Op::select, of(Op::less_equal, support.low, y), result, kInfinity);
  }
  return result;
}

Symbol Law::log_mass_within(Bounds bounds, Symbol low, Symbol high, Parameters parameters) const {
  const double from = std::max({low.value.value, bounds.low >= 0 ? 0 : bounds.low, support.low});
  const double to = std::min({high.value.value, bounds.high, support.high});
  if (from >= to) return low.with(-kInfinity);
  const auto tail = [&](double y, bool upper) { return log_tail(low.with(y), upper, parameters); };
  Symbol result = low.with(0.0);
  if (from > support.low && to < support.high) {
    const Symbol below = tail(from, false);
    result = of(Op::select, of(Op::less, below, -std::numbers::ln2),
                log_difference(tail(to, false), below),
                log_difference(tail(from, true), tail(to, true)));
  } else if (from > support.low) {
    result = tail(from, true);
  } else if (to < support.high) {
    result = tail(to, false);
  }
  return cuts(bounds, support) ? result - log_share(bounds, parameters) : result;
}

// A parameter is not 0 for long enough to be worth the longer derivative of Op::scale.
Symbol log_power(Symbol k, Symbol log_y) {
  const auto fitted = [](Symbol x) { return (x.value.depends() & formula::kParameter) != 0; };
  if (!fitted(k)) return of(Op::scale, k, log_y);
  if (fitted(log_y)) return k * log_y;
  return k *
         checked(log_y, of(Op::not_equal, log_y, -kInfinity),
                 "this shape cannot be fitted to a value at the very end of the density's range, "
                 "where the likelihood is 0 or infinite");
}

}  // namespace sepset::distributions
