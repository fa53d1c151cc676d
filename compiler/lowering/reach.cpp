#include "compiler/lowering/reach.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/formula/operations.hpp"
#include "runtime/support/random.hpp"

namespace sepset::semantics {
namespace {

constexpr double kLeastNormal = std::numeric_limits<double>::min();
constexpr double kMostFinite = std::numeric_limits<double>::max();
constexpr double kMostWhole = 0x1p51;
constexpr double kArithmeticSlack = 0x1p-51;
constexpr double kFunctionSlack = 0x1p-49;

Reach whole_numbers(double low, double high) { return {low, high, true}; }
Reach truth_of(bool certain, bool possible) {
  return whole_numbers(certain ? 1 : 0, possible ? 1 : 0);
}

// Also covers results that have left the range of a double.
Reach rounded_out(double low, double high, bool infinite, double slack = kArithmeticSlack) {
  low = std::min(low, kMostFinite);
  high = std::max(high, -kMostFinite);
  return {low - (std::abs(low) * slack + kLeastNormal),
          high + (std::abs(high) * slack + kLeastNormal), false, infinite};
}

Reach at_least_zero(Reach r) {
  r.low = std::max(r.low, 0.0);
  return r;
}

// The result of arithmetic, which is exact on whole numbers.
Reach computed(double low, double high, const Reach& a, const Reach& b) {
  if (a.whole && b.whole && low > -kMostWhole && high < kMostWhole) return whole_numbers(low, high);
  const Reach r = rounded_out(low, high, a.infinite || b.infinite);
  return a.low >= 0 && b.low >= 0 ? at_least_zero(r) : r;
}

Reach either(const Reach& a, const Reach& b) {
  if (!a.known() || !b.known()) return {};
  return {std::min(a.low, b.low), std::max(a.high, b.high), a.whole && b.whole,
          a.infinite || b.infinite, a.key == b.key ? a.key : 0};
}

Reach negated(const Reach& a) { return {0 - a.high, 0 - a.low, a.whole, a.infinite}; }
bool only_zero(const Reach& a) { return a.low == 0 && a.high == 0; }
bool only_infinity(const Reach& a) { return a.infinite && a.is_point(); }

Reach magnitude(const Reach& a) {
  return {std::max({a.low, -a.high, 0.0}), std::max(-a.low, a.high), a.whole, a.infinite};
}

Reach sum_reach(const Reach& a, const Reach& b) {
  const bool opposed =
      (a.high == kInfinity && b.low == -kInfinity) || (a.low == -kInfinity && b.high == kInfinity);
  if (a.infinite && b.infinite && opposed) return {};
  if (only_zero(b) || only_infinity(a)) return a;
  if (only_zero(a) || only_infinity(b)) return b;
  return computed(a.low + b.low, a.high + b.high, a, b);
}

Reach product_reach(const Reach& a, const Reach& b) {
  if ((a.infinite && !b.excludes(0)) || (b.infinite && !a.excludes(0))) return {};
  if (only_zero(a) || only_zero(b)) return whole_numbers(0, 0);
  if (only_infinity(a)) return b.low > 0 ? a : negated(a);
  if (only_infinity(b)) return a.low > 0 ? b : negated(b);
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return computed(low, high, a, b);
}

// For an operation that is monotone in each operand.
Reach from_corners(const Node& node, const Reach& a, const Reach& b, bool infinite) {
  const formula::Operation& operation = formula::operation_of(node.op);
  double low = kInfinity;
  double high = -kInfinity;
  for (const double x : {a.low, a.high}) {
    for (const double y : {b.low, b.high}) {
      const double value = operation.rough({node, x, y, 0});
      if (std::isnan(value)) return {};
      low = std::min(low, value);
      high = std::max(high, value);
      if (operation.operands == 1) break;
    }
  }
  if (operation.rounding == formula::Rounding::jumps)
    return {low, high, low > -kMostWhole && high < kMostWhole, infinite};
  const Reach r = rounded_out(low, high, infinite, kFunctionSlack);
  return std::signbit(low) ? r : at_least_zero(r);
}

Reach quotient_reach(const Node& node, const Reach& a, const Reach& b) {
  if (!b.excludes(0) || b.infinite) return {};
  if (only_zero(a) || only_infinity(a)) return b.low > 0 ? a : negated(a);
  return from_corners(node, a, b, a.infinite);
}

Reach remainder_reach(const Reach& a, const Reach& b) {
  if (a.infinite || b.infinite || b.low <= 0) return {};
  if (!a.whole || !b.whole) return {0, b.high};
  if (b.is_point()) {
    const double base = std::floor(a.low / b.low) * b.low;
    if (a.low >= base && a.high < base + b.low) return whole_numbers(a.low - base, a.high - base);
  }
  return whole_numbers(0, b.high - 1);
}

Reach power_reach(const Node& node, const Reach& a, const Reach& b) {
  if (a.infinite || b.infinite) return {};
  if (a.low > 0 || (a.low == 0 && b.low > 0)) return from_corners(node, a, b, false);
  if (!b.whole || !b.is_point() || b.low <= 0) return {};
  return from_corners(node, std::fmod(b.low, 2) == 0 ? magnitude(a) : a, b, false);
}

Reach element_reach(const Reach& index, const Extremes* array) {
  if (array == nullptr || index.low < 0 || index.high >= static_cast<double>(array->size()))
    return {};
  return array->between(static_cast<std::size_t>(index.low), static_cast<std::size_t>(index.high));
}

Reach function_reach(const Node& node, const Reach& a, const Extremes* array) {
  switch (node.op) {
    case Op::negate:
      return negated(a);
    case Op::abs:
      return magnitude(a);
    case Op::held:
    case Op::rough:
      return a;
    case Op::valid:
      return whole_numbers(1, 1);
    case Op::gather:
    case Op::number:
      return element_reach(a, array);
    case Op::locate: {
      if (array == nullptr || !a.whole) return {};
      const Reach all = array->all();
      if (a.low < all.low || a.high > all.high) return {};
      return whole_numbers(a.low - all.low, a.high - all.low);
    }
    case Op::sqrt:
    case Op::log:
    case Op::log1p:
      return from_corners(
          node, a, a,
          a.infinite || (node.op != Op::sqrt && a.low <= (node.op == Op::log ? 0 : -1)));
    case Op::floor:
    case Op::ceil:
    case Op::round:
    case Op::exp:
    case Op::expm1:
    case Op::softplus:
    case Op::log_normal_cdf:
      return from_corners(node, a, a, a.infinite);
    case Op::tanh:
    case Op::sigmoid:
    case Op::erf:
    case Op::normal_cdf:
      return from_corners(node, a, a, false);
    case Op::sin:
    case Op::cos:
      return std::isfinite(a.low) && std::isfinite(a.high) ? Reach{-1, 1} : Reach();
    case Op::lgamma:
    case Op::log_factorial:
      return a.low > (node.op == Op::lgamma ? 0 : -1) && a.high < kMostWhole ? Reach{-1, kInfinity}
                                                                             : Reach();
    default:
      return {};
  }
}

Reach operator_reach(const Node& node, const Reach& a, const Reach& b) {
  switch (node.op) {
    case Op::add:
    case Op::noisy_add:
      return sum_reach(a, b);
    case Op::subtract:
      return sum_reach(a, negated(b));
    case Op::multiply:
    case Op::scale:
      return &a == &b ? product_reach(magnitude(a), magnitude(a)) : product_reach(a, b);
    case Op::divide:
      return quotient_reach(node, a, b);
    case Op::modulo:
      return remainder_reach(a, b);
    case Op::power:
      return power_reach(node, a, b);
    case Op::minimum:
      if (a.high <= b.low || b.high <= a.low) return a.high <= b.low ? a : b;
      return {std::min(a.low, b.low), std::min(a.high, b.high), a.whole && b.whole,
              a.infinite || b.infinite};
    case Op::maximum:
      if (a.high <= b.low || b.high <= a.low) return a.high <= b.low ? b : a;
      return {std::max(a.low, b.low), std::max(a.high, b.high), a.whole && b.whole,
              a.infinite || b.infinite};
    case Op::equal:
    case Op::not_equal: {
      if (&a == &b) return node.op == Op::equal ? truth_of(true, true) : truth_of(false, false);
      const bool may_meet = a.low <= b.high && b.low <= a.high;
      const bool must_meet = may_meet && a.is_point() && b.is_point();
      return node.op == Op::equal ? truth_of(must_meet, may_meet) : truth_of(!may_meet, !must_meet);
    }
    case Op::less:
      return truth_of(a.high < b.low, a.low < b.high);
    case Op::less_equal:
      return truth_of(a.high <= b.low, a.low <= b.high);
    case Op::check:
      return b.excludes(0) ? a : Reach();
    default:
      return {};
  }
}

// The operations that ignore some of their operands.
Reach choice_reach(const Node& node, std::span<const Reach* const> in) {
  const Reach& a = *in[0];
  if (node.op == Op::choose) {
    if (a.low < 0 || a.high + 2 > static_cast<double>(in.size())) return {};
    Reach all = *in[static_cast<std::size_t>(a.low) + 1];
    for (auto k = static_cast<std::size_t>(a.low) + 1; k <= static_cast<std::size_t>(a.high); ++k)
      all = either(all, *in[k + 1]);
    return all;
  }
  static const Reach kNo = Reach::of({0});
  static const Reach kYes = Reach::of({1});
  const Reach& held = node.op == Op::any ? kYes : *in[1];
  const Reach& failed = node.op == Op::select ? *in[2] : node.op == Op::any ? *in[1] : kNo;
  return a.excludes(0) ? held : only_zero(a) ? failed : either(held, failed);
}

Reach without_key(const Node& node, std::span<const Reach* const> in, const Extremes* array) {
  const Reach& a = *in[0];
  if (!a.known()) return node.op == Op::valid ? whole_numbers(0, 1) : Reach();
  if (node.op == Op::scale && only_zero(a)) return a;
  if (node.op == Op::choose || (formula::is_lazy(node.op) && node.op != Op::scale))
    return choice_reach(node, in);
  const Reach& b = *in[std::min<std::size_t>(1, in.size() - 1)];
  const Reach& c = *in.back();
  if (!b.known() || !c.known()) return {};
  Reach r;
  if (in.size() == 1) {
    r = function_reach(node, a, array);
  } else if (in.size() == 2) {
    r = operator_reach(node, a, b);
  } else if (node.op == Op::step && b.whole && b.low >= 0 && b.high < c.low) {
    r = sum_reach(product_reach(a, c), b);
  }
  if (r.is_point() || !a.is_point() || !b.is_point() || !c.is_point()) return r;
  return Reach::of(formula::apply(node, {a.low}, {b.low}, {c.low}));
}

std::uint64_t key_of_number(double value) { return std::bit_cast<std::uint64_t>(value + 0.0) | 1; }

}  // namespace

// A point is always a whole number or infinite, so its last bit is free for key_of_number.
Reach Reach::of(Precise number) {
  const double value = number.value;
  if (std::isnan(value)) return {};
  const bool whole = std::abs(value) < kMostWhole && value == std::floor(value);
  if (number.rest == 0 && (whole || std::isinf(value)))
    return {value, value, whole, !whole, key_of_number(value)};
  const Reach r = rounded_out(value, value, false);
  return number.clamped() > 0 ? at_least_zero(r) : r;
}

Extremes::Extremes(const Numbers& numbers) {
  Buffer<Ends>& first = levels_.emplace_back(numbers.values.size());
  for (std::size_t k = 0; k < first.size(); ++k) {
    const Reach r = Reach::of(numbers[k]);
    first[k] = {r.low, r.high};
    whole_ = whole_ && (r.whole || !r.known());
  }
  while (levels_.back().size() > 1) {
    const Buffer<Ends>& below = levels_.back();
    Buffer<Ends> above((below.size() + 1) / 2);
    for (std::size_t k = 0; k < above.size(); ++k)
      above[k] = joined(below[2 * k], below[std::min(2 * k + 1, below.size() - 1)]);
    levels_.push_back(std::move(above));
  }
}

Extremes::Ends Extremes::joined(Ends a, Ends b) {
  if (std::isnan(a.low) || std::isnan(b.low)) return {kNaN, kNaN};
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

Reach Extremes::reach_of(Ends ends) const {
  const bool infinite = std::isinf(ends.low) || std::isinf(ends.high);
  if (ends.low != ends.high) return {ends.low, ends.high, whole_, infinite};
  return {ends.low, ends.high, !infinite, infinite, key_of_number(ends.low)};
}

Reach Extremes::block(unsigned level, std::size_t index) const {
  return reach_of(levels_[level][index]);
}

Reach Extremes::between(std::size_t first, std::size_t last) const {
  Ends all = levels_[0][first];
  for (std::size_t level = 0, end = last + 1; first < end; ++level, first /= 2, end /= 2) {
    if (first % 2 == 1) all = joined(all, levels_[level][first++]);
    if (end % 2 == 1) all = joined(all, levels_[level][--end]);
  }
  return reach_of(all);
}

Reach reach_of(const Node& node, std::span<const Reach* const> in, const Extremes* array) {
  Reach r = without_key(node, in, array);
  if (r.is_point()) {
    r.key = key_of_number(r.low);
  } else if (r.key == 0 && std::ranges::all_of(in, [](const Reach* x) { return x->key != 0; })) {
    r.key = std::bit_cast<std::uintptr_t>(&node);
    for (const Reach* x : in) r.key = mix_bits(mix_bits(r.key) + x->key);
  }
  return r;
}

}  // namespace sepset::semantics
