#include "runtime/formula/operations.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "runtime/formula/decimal.hpp"

namespace sepset::formula {
namespace {

using R = const Operands<double>&;
using P = const Operands<Precise>&;
using enum Rounding;

double truth(bool holds) { return holds ? 1 : 0; }

double logistic(R x) {
  return x.a < 0 ? std::exp(x.a) / (1 + std::exp(x.a)) : 1 / (1 + std::exp(-x.a));
}

double log_factorial(R x) {
  int sign = 0;  // std::lgamma writes it to a global
  return lgamma_r(x.a + 1, &sign);
}

Precise element(const Numbers& array, double index) {
  const bool inside = index >= 0 && index < static_cast<double>(array.values.size());
  return inside ? array[static_cast<std::size_t>(index)] : Precise{kNaN};
}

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

constexpr Operation special(Op op) { return {op, "", 0, none, nullptr, nullptr}; }

// clang-format off
constexpr Operation kOperations[] = {
    special(Op::input), special(Op::variable), special(Op::child), special(Op::axis), special(Op::failure),
    {Op::negate, "", 1, none, [](R x) { return 0.0 - x.a; }, [](P x) { return -x.a; }},
    {Op::abs, "abs", 1, none, [](R x) { return std::abs(x.a); }, [](P x) { return precise::abs(x.a); }},
    {Op::sqrt, "sqrt", 1, product, [](R x) { return std::sqrt(x.a); }, [](P x) { return precise::sqrt(x.a); }},
    {Op::floor, "floor", 1, jumps, [](R x) { return std::floor(x.a); }, nullptr},
    {Op::ceil, "ceil", 1, jumps, [](R x) { return std::ceil(x.a); }, nullptr},
    {Op::round, "round", 1, jumps, [](R x) { return std::round(x.a); }, nullptr},
    {Op::exp, "exp", 1, exponential, [](R x) { return std::exp(x.a); }, [](P x) { return precise::exp(x.a); }},
    {Op::log, "log", 1, logarithm, [](R x) { return std::log(x.a); }, [](P x) { return precise::log(x.a); }},
    {Op::log1p, "", 1, logarithm, [](R x) { return std::log1p(x.a); }, [](P x) { return precise::log1p(x.a); }},
    {Op::expm1, "", 1, function, [](R x) { return std::expm1(x.a); }, [](P x) { return precise::expm1(x.a); }},
    {Op::tanh, "tanh", 1, function, [](R x) { return std::tanh(x.a); }, [](P x) { return precise::tanh(x.a); }},
    {Op::sigmoid, "sigmoid", 1, exponential, logistic, [](P x) { return precise::sigmoid(x.a); }},
    {Op::log_factorial, "", 1, none, log_factorial, nullptr},
    {Op::valid, "", 1, jumps, [](R x) { return truth(!std::isnan(x.a)); }, nullptr},
    {Op::gather, "", 1, none, [](R x) { return element(x.node.array(), x.a).value; }, [](P x) { return element(x.node.array(), x.a.value); }},
    {Op::parameter, "", 1, none, [](R) { return kNaN; }, nullptr},  // only a Space knows it
    {Op::number, "", 1, none, look_up, nullptr},
    {Op::locate, "", 1, jumps, look_up, nullptr},
    {Op::add, "+", 2, sum, [](R x) { return x.a + x.b; }, [](P x) { return x.a + x.b; }},
    {Op::noisy_add, "+", 2, sum, [](R x) { return x.a + x.b; }, [](P x) { return x.a + x.b; }},
    {Op::subtract, "-", 2, sum, [](R x) { return x.a - x.b; }, [](P x) { return x.a + -x.b; }},
    {Op::multiply, "*", 2, product, [](R x) { return x.a * x.b; }, [](P x) { return x.a * x.b; }},
    {Op::divide, "/", 2, product, [](R x) { return x.a / x.b; }, [](P x) { return x.a / x.b; }},
    {Op::modulo, "%", 2, remainder, [](R x) { return floored_modulo(x.a, x.b); }, modulo},
    {Op::power, "^", 2, power, [](R x) { return std::pow(x.a, x.b); }, [](P x) { return precise::pow(x.a, x.b); }},
    {Op::minimum, "", 2, none, [](R x) { return std::min(x.a, x.b); }, [](P x) { return Precise(std::min(x.a, x.b)); }},
    {Op::maximum, "", 2, none, [](R x) { return std::max(x.a, x.b); }, [](P x) { return Precise(std::max(x.a, x.b)); }},
    {Op::equal, "", 2, jumps, [](R x) { return truth(x.a == x.b); }, [](P x) { return Precise{truth(!(x.a < x.b || x.b < x.a))}; }},
    {Op::not_equal, "", 2, jumps, [](R x) { return truth(x.a != x.b); }, [](P x) { return Precise{truth(x.a < x.b || x.b < x.a)}; }},
    {Op::less, "", 2, jumps, [](R x) { return truth(x.a < x.b); }, [](P x) { return Precise{truth(x.a < x.b)}; }},
    {Op::less_equal, "", 2, jumps, [](R x) { return truth(x.a <= x.b); }, [](P x) { return Precise{truth(!(x.b < x.a))}; }},
    {Op::all, "", 2, none, [](R x) { return x.a == 0 ? 0 : x.b; }, nullptr},
    {Op::any, "", 2, none, [](R x) { return x.a == 0 ? x.b : 1; }, nullptr},
    {Op::check, "", 2, none, [](R x) { return x.b != 0 ? x.a : kNaN; }, [](P x) { return x.b.value != 0 ? x.a : Precise{kNaN}; }},
    {Op::select, "", 3, none, [](R x) { return x.a == 0 ? x.c : x.b; }, [](P x) { return x.a.value == 0 ? x.c : x.b; }},
    {Op::step, "", 3, jumps, step, nullptr},
    special(Op::choose),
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
