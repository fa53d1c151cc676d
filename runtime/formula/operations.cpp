#include "runtime/formula/operations.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "runtime/formula/decimal.hpp"
#include "runtime/formula/special.hpp"

namespace sepset::formula {
namespace {

using R = const Operands<double>&;
using P = const Operands<Precise>&;
using V = const Variation&;
using enum Rounding;

double truth(bool holds) { return holds ? 1 : 0; }

double logistic(R x) {
  return x.a < 0 ? std::exp(x.a) / (1 + std::exp(x.a)) : 1 / (1 + std::exp(-x.a));
}

Precise element(const Numbers& array, double index) {
  const bool inside = index >= 0 && index < static_cast<double>(array.values.size());
  return inside ? array[static_cast<std::size_t>(index)] : Precise{kNaN};
}

// The sign of a zero is an accident of how it was computed.
double angle(R x) { return std::atan2(x.a + 0.0, x.b + 0.0); }

double look_up(R x) { return x.node.lookup(x.node.detail, x.a); }

double floored_modulo(double a, double b) {
  constexpr double kSmall = 0x1p31;
  if (a >= 0 && a < kSmall && b >= 1 && b < kSmall) {
    const auto whole_a = static_cast<std::uint32_t>(a);
    const auto whole_b = static_cast<std::uint32_t>(b);
    if (whole_a == a && whole_b == b) return whole_a % whole_b;
  }
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest + 0.0;
}

Precise modulo(P x) {
  const double a = x.a.value;
  const double b = x.b.value;
  const double rough = floored_modulo(a, b);
  return {is_whole(a) && is_whole(b) ? rough : decimal_modulo(a, b).value_or(rough)};
}

double step(R x) { return x.b >= 0 && x.b < x.c && is_whole(x.b) ? x.a * x.c + x.b : kNaN; }

// The derivatives that take more than a line.

Symbol unchanged(V /*x*/) { return 1; }
Symbol of_product(V x) { return x.k == 0 ? x.b : x.a; }

// 1 where a condition holds, and else 0.
Symbol indicator(Symbol condition, bool holds) {
  const Op op = condition.value.constant() ? Op::failure : condition.value.node->op;
  if (op < Op::equal || op > Op::less_equal)
    return of(Op::select, condition, truth(holds), truth(!holds));
  return holds ? condition : 1 - condition;
}

// Where a is 0 to hide b, a has no say either.
Symbol of_scale(V x) {
  if (x.k == 1) return x.a;
  const Symbol finite = of(Op::all, of(Op::valid, x.b), of(Op::less, of(Op::abs, x.b), HUGE_VAL));
  return of(Op::select, of(Op::any, x.a, finite), x.b, 0);
}

Symbol of_power(V x) {
  if (x.k == 1) return of(Op::select, x.a, x.self * ln(of(Op::abs, x.a)), 0);
  if (x.b.value.constant() && x.b.value.value >= 1) return x.b * of(Op::power, x.a, x.b - 1);
  return of(Op::select, x.a, x.b * x.self / x.a, of(Op::equal, x.b, 1));
}

Symbol log_normal_density(Symbol z) { return z * z * -0.5 - special::kLogRootTwoPi; }

// A distribution function has no closed form in a shape. A central difference gives about ten
// digits.
template <class Function>
Symbol central_difference(Symbol shape, Function f) {
  constexpr double kStep = 0x1p-17;
  return (f(shape * (1 + kStep)) - f(shape * (1 - kStep))) / (shape * (2 * kStep));
}

Symbol of_shape(V x) {
  return central_difference(x.b, [&](Symbol b) { return of(x.self.value.node->op, x.a, b); });
}

Symbol of_student_cdf(V x) {
  if (x.k == 1) return of_shape(x);
  const Symbol half = (x.b + 1) * 0.5;
  return of(Op::exp, of(Op::lgamma, half) - of(Op::lgamma, x.b * 0.5) -
                         half * of(Op::log1p, x.a * x.a / x.b)) /
         of(Op::sqrt, x.b * std::numbers::pi);
}

// The density at a, over e^log_divisor.
Symbol gamma_density(V x, Symbol log_divisor) {
  return of(Op::scale, of(Op::less, 0, x.a),
            of(Op::exp, (x.b - 1) * ln(x.a) - x.a - of(Op::lgamma, x.b) - log_divisor));
}

Symbol of_gamma_cdf(V x) { return x.k == 1 ? of_shape(x) : gamma_density(x, 0); }
Symbol of_log_gamma_cdf(V x) { return x.k == 1 ? of_shape(x) : gamma_density(x, x.self); }
Symbol of_log_gamma_tail(V x) { return x.k == 1 ? of_shape(x) : -gamma_density(x, x.self); }

Symbol of_log_beta_cdf(V x) {
  const Symbol c = x.self.with(x.self.value.node->operands[2]);
  if (x.k > 0) {
    return central_difference(x.k == 1 ? x.b : c, [&](Symbol shape) {
      return of(Op::log_beta_cdf, x.a, x.k == 1 ? shape : x.b, x.k == 1 ? c : shape);
    });
  }
  const Symbol log_beta = of(Op::lgamma, x.b) + of(Op::lgamma, c) - of(Op::lgamma, x.b + c);
  return of(Op::scale, of(Op::less, 0, x.a * (1 - x.a)),
            of(Op::exp, (x.b - 1) * ln(x.a) + (c - 1) * of(Op::log1p, -x.a) - log_beta - x.self));
}

Symbol of_choice(V x) { return x.k == 0 ? 0 : of(Op::equal, x.a, static_cast<double>(x.k - 1)); }

constexpr Operation leaf(Op op) { return {op, "", 0, none, nullptr, nullptr}; }

// clang-format off
constexpr Operation kOperations[] = {
    leaf(Op::input), leaf(Op::variable), leaf(Op::child), leaf(Op::axis), leaf(Op::failure),
    {Op::negate, "", 1, none, [](R x) { return 0.0 - x.a; }, [](P x) { return -x.a; },
     [](V) { return Symbol(-1); }},
    {Op::abs, "abs", 1, none, [](R x) { return std::abs(x.a); }, [](P x) { return precise::abs(x.a); },
     [](V x) { return of(Op::less, 0, x.a) - of(Op::less, x.a, 0); }},
    {Op::sqrt, "sqrt", 1, product, [](R x) { return std::sqrt(x.a); }, [](P x) { return precise::sqrt(x.a); },
     [](V x) { return of(Op::select, x.self, 0.5 / x.self, 0); }},
    {Op::floor, "floor", 1, jumps, [](R x) { return std::floor(x.a); }, nullptr},
    {Op::ceil, "ceil", 1, jumps, [](R x) { return std::ceil(x.a); }, nullptr},
    {Op::round, "round", 1, jumps, [](R x) { return std::round(x.a); }, nullptr},
    {Op::exp, "exp", 1, exponential, [](R x) { return std::exp(x.a); }, [](P x) { return precise::exp(x.a); },
     [](V x) { return x.self; }},
    {Op::log, "log", 1, logarithm, [](R x) { return std::log(x.a); }, [](P x) { return precise::log(x.a); },
     [](V x) { return 1 / x.a; }},
    {Op::log1p, "", 1, logarithm, [](R x) { return std::log1p(x.a); }, [](P x) { return precise::log1p(x.a); },
     [](V x) { return 1 / (1 + x.a); }},
    {Op::expm1, "", 1, function, [](R x) { return std::expm1(x.a); }, [](P x) { return precise::expm1(x.a); },
     [](V x) { return of(Op::exp, x.a); }},
    {Op::tanh, "tanh", 1, function, [](R x) { return std::tanh(x.a); }, [](P x) { return precise::tanh(x.a); },
     [](V x) { return 1 - x.self * x.self; }},
    {Op::sigmoid, "sigmoid", 1, exponential, logistic, [](P x) { return precise::sigmoid(x.a); },
     [](V x) { return x.self * (1 - x.self); }},
    {Op::softplus, "", 1, function, [](R x) { return special::softplus(x.a); }, [](P x) { return precise::softplus(x.a); },
     [](V x) { return of(Op::sigmoid, x.a); }},
    {Op::sin, "sin", 1, function, [](R x) { return std::sin(x.a); }, [](P x) { return x.a.out_of_range() && std::isfinite(x.a.value) ? x.a : Precise{std::sin(x.a.value)}; },
     [](V x) { return of(Op::cos, x.a); }},
    {Op::cos, "cos", 1, function, [](R x) { return std::cos(x.a); }, nullptr,
     [](V x) { return -of(Op::sin, x.a); }},
    {Op::erf, "erf", 1, function, [](R x) { return std::erf(x.a); }, [](P x) { return precise::erf(x.a); },
     [](V x) { return of(Op::exp, -(x.a * x.a)) * (2 * std::numbers::inv_sqrtpi); }},
    {Op::normal_cdf, "normal_cdf", 1, exponential, [](R x) { return special::normal_cdf(x.a); }, [](P x) { return precise::normal_cdf(x.a); },
     [](V x) { return of(Op::exp, log_normal_density(x.a)); }},
    {Op::log_normal_cdf, "", 1, exponential, [](R x) { return special::log_normal_cdf(x.a); }, [](P x) { return precise::log_normal_cdf(x.a); },
     [](V x) { return of(Op::exp, log_normal_density(x.a) - x.self); }},
    {Op::lgamma, "lgamma", 1, function, [](R x) { return special::log_gamma(x.a); }, nullptr,
     [](V x) { return of(Op::polygamma, x.a, 0); }},
    {Op::log_factorial, "", 1, none, [](R x) { return special::log_gamma(x.a + 1); }, nullptr,
     [](V x) { return of(Op::polygamma, x.a + 1, 0); }},
    {Op::held, "", 1, none, [](R x) { return x.a; }, [](P x) { return x.a; }},
    {Op::rough, "", 1, exponential, [](R x) { return x.a; }, [](P x) { return x.a; }, unchanged},
    {Op::valid, "", 1, jumps, [](R x) { return truth(!std::isnan(x.a)); }, nullptr},
    {Op::gather, "", 1, none, [](R x) { return element(x.node.array(), x.a).value; }, [](P x) { return element(x.node.array(), x.a.value); }},
    {Op::parameter, "", 1, none, [](R) { return kNaN; }, nullptr},  // only a Space knows it
    {Op::number, "", 1, none, look_up, nullptr},
    {Op::locate, "", 1, jumps, look_up, nullptr},
    {Op::add, "+", 2, sum, [](R x) { return x.a + x.b; }, [](P x) { return x.a + x.b; }, unchanged},
    {Op::noisy_add, "+", 2, sum, [](R x) { return x.a + x.b; }, [](P x) { return x.a + x.b; }, unchanged},
    {Op::subtract, "-", 2, sum, [](R x) { return x.a - x.b; }, [](P x) { return x.a + -x.b; },
     [](V x) { return Symbol(x.k == 0 ? 1 : -1); }},
    {Op::multiply, "*", 2, product, [](R x) { return x.a * x.b; }, [](P x) { return x.a * x.b; }, of_product},
    {Op::scale, "*", 2, product, [](R x) { return x.a == 0 ? 0 : x.a * x.b; }, [](P x) { return x.a == Precise() ? Precise() : x.a * x.b; }, of_scale},
    {Op::divide, "/", 2, product, [](R x) { return x.a / x.b; }, [](P x) { return x.a / x.b; },
     [](V x) { return x.k == 0 ? 1 / x.b : -(x.self * (1 / x.b)); }},
    {Op::modulo, "%", 2, remainder, [](R x) { return floored_modulo(x.a, x.b); }, modulo,
     [](V x) { return x.k == 0 ? 1 : -of(Op::floor, x.a / x.b); }},
    {Op::power, "^", 2, power, [](R x) { return std::pow(x.a, x.b); }, [](P x) { return precise::pow(x.a, x.b); }, of_power},
    {Op::atan2, "", 2, function, angle, nullptr,
     [](V x) { return of(Op::scale, x.k == 0 ? x.b : -x.a, 1 / (x.a * x.a + x.b * x.b)); }},
    {Op::polygamma, "", 2, function, [](R x) { return special::polygamma(x.a, x.b); }, nullptr,
     [](V x) { return x.k == 0 ? of(Op::polygamma, x.a, x.b + 1) : 0; }},
    {Op::student_cdf, "", 2, function, [](R x) { return special::student_cdf(x.a, x.b); }, nullptr, of_student_cdf},
    {Op::gamma_cdf, "", 2, function, [](R x) { return special::gamma_cdf(x.a, x.b); }, nullptr, of_gamma_cdf},
    {Op::log_gamma_cdf, "", 2, function, [](R x) { return special::log_gamma_cdf(x.a, x.b); }, nullptr, of_log_gamma_cdf},
    {Op::log_gamma_tail, "", 2, function, [](R x) { return special::log_gamma_tail(x.a, x.b); }, nullptr, of_log_gamma_tail},
    {Op::minimum, "", 2, none, [](R x) { return std::min(x.a, x.b); }, [](P x) { return Precise(std::min(x.a, x.b)); },
     [](V x) { return indicator(of(Op::less, x.b, x.a), x.k == 1); }},
    {Op::maximum, "", 2, none, [](R x) { return std::max(x.a, x.b); }, [](P x) { return Precise(std::max(x.a, x.b)); },
     [](V x) { return indicator(of(Op::less, x.a, x.b), x.k == 1); }},
    {Op::equal, "", 2, jumps, [](R x) { return truth(x.a == x.b); }, [](P x) { return Precise{truth(!(x.a < x.b || x.b < x.a))}; }},
    {Op::not_equal, "", 2, jumps, [](R x) { return truth(x.a != x.b); }, [](P x) { return Precise{truth(x.a < x.b || x.b < x.a)}; }},
    {Op::less, "", 2, jumps, [](R x) { return truth(x.a < x.b); }, [](P x) { return Precise{truth(x.a < x.b)}; }},
    {Op::less_equal, "", 2, jumps, [](R x) { return truth(x.a <= x.b); }, [](P x) { return Precise{truth(!(x.b < x.a))}; }},
    {Op::all, "", 2, none, [](R x) { return x.a == 0 ? 0 : x.b; }, nullptr,
     [](V x) { return x.k == 0 ? 0 : indicator(x.a, true); }},
    {Op::any, "", 2, none, [](R x) { return x.a == 0 ? x.b : 1; }, nullptr,
     [](V x) { return x.k == 0 ? 0 : indicator(x.a, false); }},
    {Op::check, "", 2, none, [](R x) { return x.b != 0 ? x.a : kNaN; }, [](P x) { return x.b.value != 0 ? x.a : Precise{kNaN}; },
     [](V x) { return Symbol(x.k == 0 ? 1 : 0); }},
    {Op::select, "", 3, none, [](R x) { return x.a == 0 ? x.c : x.b; }, [](P x) { return x.a.value == 0 ? x.c : x.b; },
     [](V x) { return x.k == 0 ? 0 : indicator(x.a, x.k == 1); }},
    {Op::step, "", 3, jumps, step, nullptr},
    {Op::log_beta_cdf, "", 3, function, [](R x) { return special::log_beta_cdf(x.a, x.b, x.c); }, nullptr, of_log_beta_cdf},
    {Op::choose, "", 0, none, nullptr, nullptr, of_choice},
};
// clang-format on

constexpr bool has_every_row() {
  int next = 0;
  for (const Operation& row : kOperations) {
    if (static_cast<int>(row.op) != next++) return false;
  }
  return next == static_cast<int>(Op::count);
}
static_assert(has_every_row(), "each Op needs its row, in the same order");

bool hands_on_nan(Op op, double a, double b) {
  return std::isnan(a) ? op != Op::valid : std::isnan(b) && !is_lazy(op);
}

// One loop for each row, so that its function is inlined.
template <std::size_t kRow>
void each_lane(const Node& node, Lanes a, Lanes b, Lanes c, std::size_t count, double* out) {
  constexpr Operation kOperation = kOperations[kRow];
  if constexpr (kOperation.operands > 0) {
    for (std::size_t i = 0; i < count; ++i) {
      out[i] = hands_on_nan(kOperation.op, a[i], b[i]) ? kNaN
                                                       : kOperation.rough({node, a[i], b[i], c[i]});
    }
  }
}

template <std::size_t... kRows>
constexpr auto loops_of(std::index_sequence<kRows...> /*rows*/) {
  return std::array{&each_lane<kRows>...};
}

}  // namespace

std::span<const Operation> operations() { return kOperations; }

void apply_roughly(const Node& node, Lanes a, Lanes b, Lanes c, std::size_t count, double* out) {
  static constexpr auto kLoops = loops_of(std::make_index_sequence<std::size(kOperations)>());
  kLoops[static_cast<std::size_t>(node.op)](node, a, b, c, count, out);
}

Precise apply(const Node& node, Precise a, Precise b, Precise c) {
  const Operation& row = operation_of(node.op);
  if (hands_on_nan(node.op, a.value, b.value)) return {kNaN};
  return row.precise != nullptr ? row.precise({node, a, b, c})
                                : Precise{row.rough({node, a.value, b.value, c.value})};
}

}  // namespace sepset::formula
