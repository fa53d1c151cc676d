#include "compiler/checking/families.hpp"

#include <fmt/core.h>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/joint.hpp"
#include "compiler/checking/rows.hpp"
#include "compiler/evaluation/explain.hpp"

namespace sepset::semantics {
namespace {

using X = formula::Symbol;
using Parameters = std::span<const X>;

// The weights of states.

X uniform(X size, Parameters /*none*/) { return 1 / size; }

// 1 - F(x) is F(-x), which does not cancel.
bool is_symmetric_cdf(Scalar p) { return p.is(Op::sigmoid) || p.is(Op::normal_cdf); }

X bernoulli(X on, Parameters p) {
  if (!is_symmetric_cdf(p[0].value)) return of(Op::select, on, p[0], 1 - p[0]);
  const X score = on.with(p[0].value.node->operands[0]);
  return of(p[0].value.node->op, of(Op::select, on, score, -score));
}

X noisy_or(X on, Parameters p) {
  return of(Op::select, on, -of(Op::expm1, p[0]), of(Op::exp, p[0]));
}

// The checks of their arguments.

constexpr double kLargest = std::numeric_limits<double>::max();
constexpr double kSmallest = std::numeric_limits<double>::min();

Scalar probability(Specializer& s, const Value& p) { return probability_within(s, p, kRounding); }

Scalar trials(Specializer& s, const Value& n) {
  constexpr std::string_view kComplaint =
      "the number of trials must be a whole number of at least 0, but this is {}";
  return s.require_whole(within(s, n, 0, kLargest, kComplaint), n.span, kComplaint);
}
Scalar count_rate(Specializer& s, const Value& x) {
  return within(s, x, 0, kLargest, "a rate must be finite and at least 0, but this is {}");
}
Scalar location(Specializer& s, const Value& x) {
  return within(s, x, -kLargest, kLargest, "a mean must be finite, but this is {}");
}
Scalar spread(Specializer& s, const Value& x) {
  return within(s, x, kSmallest, kLargest,
                "a standard deviation must be finite and above 0, but this is {}");
}
Scalar scale(Specializer& s, const Value& x) {
  return within(s, x, kSmallest, kLargest, "a scale must be finite and above 0, but this is {}");
}
Scalar rate(Specializer& s, const Value& x) {
  return within(s, x, kSmallest, kLargest, "a rate must be finite and above 0, but this is {}");
}
Scalar count_mean(Specializer& s, const Value& x) {
  return within(s, x, 0, kLargest,
                "the mean of a count must be finite and at least 0, but this is {}");
}
Scalar centre(Specializer& s, const Value& x) {
  return within(s, x, -kLargest, kLargest, "a centre must be finite, but this is {}");
}
Scalar shape_parameter(Specializer& s, const Value& x) {
  return within(s, x, kSmallest, kLargest, "a shape must be finite and above 0, but this is {}");
}
Scalar degrees(Specializer& s, const Value& x) {
  return within(s, x, kSmallest, kLargest,
                "the degrees of freedom must be finite and above 0, but this is {}");
}
Scalar dispersion(Specializer& s, const Value& x) {
  return within(s, x, kSmallest, kLargest,
                "a dispersion must be finite and above 0, but this is {}");
}

std::vector<Scalar> interval(Specializer& s, std::span<const Value> arguments) {
  std::vector<Scalar> ends;
  for (const Value& end : arguments) {
    ends.push_back(within(s, end, -kLargest, kLargest, "a bound must be finite, but this is {}"));
    if ((ends.back().depends() & formula::kParameter) == 0) continue;
    fail(end.span, "a bound of Uniform cannot be fitted, since the likelihood jumps there",
         "make it a constant; the best bounds are the least and the largest value");
  }
  ends[0] = s.make(Op::check, {ends[0], s.make(Op::less, {ends[0], ends[1]})}, arguments[0].span,
                   "the lower bound, {}, is not below the upper one");
  return ends;
}

template <auto... kChecks>
std::vector<Scalar> each([[maybe_unused]] Specializer& s, std::span<const Value> arguments) {
  [[maybe_unused]] auto next = arguments.begin();
  return {kChecks(s, *next++)...};
}

// ln P(off) = ln(1 - leak) + the sum, over the causes that are on, of ln(1 - strength).
std::vector<Scalar> log_off(Specializer& s, std::span<const Value> arguments) {
  const Value& strengths = arguments[1];
  const auto log_miss = [&](const Value& p) {
    return s.make(Op::log1p, {s.make(Op::negate, {probability(s, p)}, p.span)}, p.span);
  };
  std::vector<Scalar> misses;
  for_each_leaf(s, strengths, [&](const Value& strength) { misses.push_back(log_miss(strength)); });
  std::vector<Scalar> active;
  for_each_leaf(s, arguments[2],
                [&](const Value& cause) { active.push_back(is_active(s, cause)); });
  if (!is_sequence(strengths) && misses.size() == 1)
    misses.resize(active.size(), Scalar(misses[0]));
  if (misses.size() != active.size()) {
    fail(strengths.span, fmt::format("NoisyOr needs a strength for each cause, but has {} for {}",
                                     misses.size(), active.size()));
  }
  Scalar off = log_miss(arguments[0]);
  for (std::size_t k = 0; k < active.size(); ++k) {
    off = s.make(Op::noisy_add, {off, s.make(Op::select, {active[k], misses[k], 0.0})});
  }
  return {off};
}

using enum Family::Support;
namespace laws = distributions;

// clang-format off
constexpr Family kFamilies[] = {
    {"Uniform", {}, states, each<>, uniform},
    {"Bernoulli", {"p"}, two_states, each<probability>, bernoulli},
    {"Binomial", {"n", "p"}, bounded_counts, each<trials, probability>, laws::kBinomial},
    {"Poisson", {"rate"}, counts, each<count_rate>, laws::kPoisson},
    {"NegativeBinomial", {"mean", "dispersion"}, counts, each<count_mean, dispersion>, laws::kNegativeBinomial},
    {"Uniform", {"low", "high"}, reals, interval, laws::kUniform},
    {"Normal", {"mean", "sd"}, reals, each<location, spread>, laws::kNormal},
    {"Laplace", {"mean", "scale"}, reals, each<location, scale>, laws::kLaplace},
    {"Cauchy", {"centre", "scale"}, reals, each<centre, scale>, laws::kCauchy},
    {"StudentT", {"df", "mean", "scale"}, reals, each<degrees, location, scale>, laws::kStudentT},
    {"Exponential", {"rate"}, reals, each<rate>, laws::kExponential},
    {"Gamma", {"shape", "rate"}, reals, each<shape_parameter, rate>, laws::kGamma},
    {"Weibull", {"shape", "scale"}, reals, each<shape_parameter, scale>, laws::kWeibull},
    {"LogNormal", {"mean", "sd"}, reals, each<location, spread>, laws::kLogNormal},
    {"Beta", {"a", "b"}, reals, each<shape_parameter, shape_parameter>, laws::kBeta},
    {"MultiNormal", {"mean", "covariance"}, vectors, multi_normal_parameters, nullptr},
    {"Dirichlet", {"weights"}, proportions, dirichlet_parameters, nullptr},
    {"NoisyOr", {"leak", "strengths", "causes"}, noisy_states, log_off, noisy_or},
};
// clang-format on

}  // namespace

std::span<const Family> families() { return kFamilies; }

std::vector<X> symbols_of(Arena& arena, std::span<const Scalar> scalars, Span span) {
  std::vector<X> symbols;
  symbols.reserve(scalars.size());
  for (const Scalar scalar : scalars) symbols.emplace_back(arena, scalar, origin_of(span));
  return symbols;
}

void require_constants_sound(Scalar density) {
  for (const Node* node : Order(density).nodes) {
    if (node->op == Op::check && node->depends == 0) throw explain(Scalar(node));
  }
}

Scalar within(Specializer& s, const Value& value, double low, double high,
              std::string_view complaint) {
  const Scalar x = as_number(s, value);
  const Scalar inside =
      s.make(Op::all, {s.make(Op::less_equal, {low, x}), s.make(Op::less_equal, {x, high})});
  return s.make(Op::check, {x, inside}, value.span, complaint);
}

Scalar probability_within(Specializer& s, const Value& value, double slack) {
  const Scalar given = as_number(s, value);
  if (is_symmetric_cdf(given)) return given;
  const Scalar p = within(s, {Number{given}, value.span}, -kRounding, 1 + slack, kNotAProbability);
  return s.make(Op::minimum, {s.make(Op::maximum, {p, 0.0}), 1.0});
}

}  // namespace sepset::semantics
