#include "runtime/formula/precise.hpp"

#include <bit>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <numbers>

#include "runtime/formula/decimal.hpp"
#include "runtime/formula/special.hpp"

namespace sepset::formula {
namespace {

using Limits = std::numeric_limits<double>;

// The rest of a number near 1 that came out of logarithms, and so is not known.
constexpr double kUnknown = Limits::infinity();
constexpr Precise kNoNumber{Limits::quiet_NaN()};

// What is left of two rests that cancel this far is their own rounding.
constexpr double kNoise = 0x1p-44;

// A number of any size: a double while that is in range, and else a sign and a logarithm.
class Wide {
 public:
  Wide() = default;
  explicit Wide(double x) : number_(x) {
    if (x != 0 && !in_range()) ln_ = std::log(std::abs(x));
  }
  static Wide exp(double ln, bool negative = false) {
    return {negative ? -std::exp(ln) : std::exp(ln), ln};
  }

  // A rest is the number itself or, if its last bit but one is set, its logarithm and its sign.
  static Wide of_rest(double rest) {
    const auto bits = std::bit_cast<std::uint64_t>(rest);
    return (bits & 2) == 0 ? Wide(rest) : exp(rest, (bits & 1) != 0);
  }
  [[nodiscard]] double as_rest() const {
    if (zero() || infinite()) return zero() ? 0 : kUnknown;
    const auto bits = std::bit_cast<std::uint64_t>(in_range() ? number_ : ln_) & ~std::uint64_t{3};
    return std::bit_cast<double>(in_range() ? bits : bits | 2 | (negative() ? 1 : 0));
  }

  [[nodiscard]] double number() const { return number_; }
  [[nodiscard]] double ln() const { return in_range() ? std::log(std::abs(number_)) : ln_; }
  [[nodiscard]] bool negative() const { return std::signbit(number_) && !zero(); }
  [[nodiscard]] bool in_range() const { return std::isnormal(number_); }
  [[nodiscard]] bool zero() const { return number_ == 0 && ln_ == -Limits::infinity(); }
  [[nodiscard]] bool infinite() const { return ln_ == Limits::infinity(); }

 private:
  Wide(double number, double ln) : number_(number), ln_(ln) {}

  double number_ = 0;
  double ln_ = -Limits::infinity();
};

Wide operator*(Wide a, Wide b) {
  if (a.zero() || b.zero()) return {};
  const Wide product(a.number() * b.number());
  if (a.in_range() && b.in_range() && product.in_range()) return product;
  return Wide::exp(a.ln() + b.ln(), a.negative() != b.negative());
}

Wide operator+(Wide a, Wide b) {
  if (a.zero() || b.zero()) return a.zero() ? b : a;
  const Wide sum(a.number() + b.number());
  if (a.in_range() && b.in_range() && !sum.infinite()) {
    return std::abs(sum.number()) < kNoise * std::abs(a.number()) ? Wide() : sum;
  }
  if (a.ln() < b.ln()) std::swap(a, b);
  const double gap = b.ln() - a.ln();
  if (a.infinite() || gap < -40) return a;
  const double change =
      a.negative() == b.negative() ? std::log1p(std::exp(gap)) : std::log(-std::expm1(gap));
  return Wide::exp(a.ln() + change, a.negative());
}

Wide reciprocal(Wide a) {
  const Wide result(1 / a.number());
  return a.in_range() && result.in_range() ? result : Wide::exp(-a.ln(), a.negative());
}

Wide whole_of(Precise a) { return a.out_of_range() ? Wide::of_rest(a.rest) : Wide(a.value); }

Precise from(Wide a) { return {a.number(), a.in_range() || a.infinite() ? 0 : a.as_rest()}; }

bool is_far_below(Wide a, Wide b) {
  return !a.zero() && std::abs(a.number()) < kSlight * std::abs(b.number());
}

bool is_near_one(double x) { return std::abs(std::abs(x) - 1) < kSlight; }
// Exactly 0, infinite, or NaN: doubles get these right.
bool is_extreme(Precise a) { return a.rest == 0 && (a.value == 0 || !std::isfinite(a.value)); }

// The sum of a few rounding errors, which is 0 where a result is a decimal.
Wide net(std::initializer_list<double> errors) {
  double sum = 0;
  double size = 0;
  for (const double error : errors) {
    sum += error;
    size += std::abs(error);
  }
  return std::abs(sum) > kNoise * size ? Wide(sum) : Wide();
}

// What the doubles a and b give, as `result`, mended to the decimal that it stands for.
double mended(double a, double b, double result, double error = kProductError) {
  const bool exact = (is_whole(a) && is_whole(b)) || result == a || result == b;
  return exact ? result : nearest_decimal(result, error);
}

// head + tail. The value stays what doubles give, unless that is off by more than rounding.
Precise joined(double head, Wide tail) {
  const double small = tail.number();
  if (tail.zero() || tail.infinite() || std::abs(small) < kPowerError * std::abs(head)) {
    return {head, tail.as_rest()};
  }
  const Wide total = Wide(head) + (tail + Wide(decimal_excess(head)));
  if (!total.in_range()) return from(total);
  const double value = nearest_decimal(total.number(), kProductError);
  return {value,
          net({head - value, small, decimal_excess(head), -decimal_excess(value)}).as_rest()};
}

// The number, with the value that doubles give for it.
Precise with_value(Precise number, double value) {
  if (number.out_of_range() || number.rest == kUnknown || !std::isnormal(value)) return number;
  return joined(value, whole_of(number + Precise{-value}));
}

Precise wide_product(Wide a, Wide b) {
  const Precise product = from(a * b);
  return is_near_one(product.value) ? Precise{product.value, kUnknown} : product;
}

Precise whole_power(Precise base, double exponent) {
  Precise result{1};
  for (auto left = static_cast<std::uint32_t>(std::abs(exponent)); left > 0; left /= 2) {
    if (left % 2 == 1) result = result * base;
    if (left > 1) base = base * base;
  }
  return exponent < 0 ? Precise{1} / result : result;
}

// a^b, which doubles give as `rough`.
Precise raised(Precise a, Precise b, double rough, double mended_value) {
  if (is_extreme(a) || is_extreme(b) || std::isnan(rough)) return {rough};
  if (is_whole(b.value) && !b.out_of_range() && std::abs(b.value) < 1 / kSlight) {
    return with_value(whole_power(a, b.value), mended_value);
  }
  if (!a.out_of_range() && !is_near_one(a.value) && std::isnormal(rough) && !is_near_one(rough)) {
    return {mended_value};
  }
  const Precise size = precise::exp(b * precise::log(precise::abs(a)));
  return std::signbit(rough) ? -size : size;
}

}  // namespace

double Precise::clamped() const {
  if (!out_of_range()) return value;
  const double size = std::isinf(value) ? Limits::max() : Limits::min();
  return Wide::of_rest(rest).negative() ? -size : size;
}

bool Precise::is_delicate() const {
  return rest != 0 && (out_of_range() || is_near_one(value) || decimal_sum(value, 0).has_value());
}

bool Numbers::any_out_of_range() const {
  for (std::size_t k = 0; k < rests.size(); ++k) {
    if ((*this)[k].out_of_range()) return true;
  }
  return false;
}

Precise operator-(Precise a) {
  if (a.rest == 0) return {0.0 - a.value};
  if (a.rest == kUnknown) return {-a.value, kUnknown};
  const auto bits = std::bit_cast<std::uint64_t>(a.rest);
  return {-a.value, (bits & 2) == 0 ? -a.rest : std::bit_cast<double>(bits ^ 1)};
}

Precise operator+(Precise a, Precise b) {
  double head = a.value + b.value;
  const bool bare = a.rest == 0 && b.rest == 0;
  if (bare && std::abs(head) < 0x1p53 && is_whole(a.value) && is_whole(b.value)) return {head};
  if (std::abs(a.value) < std::abs(b.value)) std::swap(a, b);
  if (std::isnan(a.value) || std::isnan(b.value)) return kNoNumber;
  if (is_extreme(b) && b.value != 0) return {is_extreme(a) ? head : b.value};
  if (is_extreme(b)) return a;
  if (is_extreme(a)) return a.value == 0 ? b : a;
  if (a.out_of_range() || std::isinf(head)) return from(whole_of(a) + whole_of(b));
  if (b.out_of_range() || head == a.value) {
    // One rest cannot hold both a's rounding and a far smaller b. Only b can matter to a / (a + b).
    const Wide own = Wide::of_rest(a.rest);
    const bool drowns = is_far_below(whole_of(b), own) && !a.is_delicate();
    return joined(a.value, (drowns ? Wide() : own) + whole_of(b));
  }

  Wide tail = Wide::of_rest(a.rest) + Wide::of_rest(b.rest);
  if (const std::optional<double> exact = decimal_sum(a.value, b.value)) {
    head = *exact;
  } else {
    tail = tail + net({b.value - (head - a.value), decimal_excess(a.value), decimal_excess(b.value),
                       -decimal_excess(head)});
  }
  if (tail.infinite() && std::abs(head) < kSlight * std::abs(a.value)) return kNoNumber;
  return joined(head, tail);
}

Precise operator*(Precise a, Precise b) {
  if (is_extreme(a) || is_extreme(b)) return {a.clamped() * b.clamped()};
  const double x = a.value;
  const double y = b.value;
  if (a.out_of_range() || b.out_of_range() || !std::isnormal(x * y)) {
    return wide_product(whole_of(a), whole_of(b));
  }
  const bool bare = a.rest == 0 && b.rest == 0;
  if (bare && std::abs(x * y) < 0x1p53 && is_whole(x) && is_whole(y)) return {x * y};
  const double head = mended(x, y, x * y);
  const Wide rounding = net(
      {std::fma(x, y, -head), decimal_excess(x) * y, x * decimal_excess(y), -decimal_excess(head)});
  return joined(head, Wide::of_rest(a.rest) * Wide(y) + Wide::of_rest(b.rest) * Wide(x) + rounding);
}

// a / b = q + (a - q b) / b, for any q.
Precise operator/(Precise a, Precise b) {
  if (is_extreme(a) || is_extreme(b)) return {a.clamped() / b.clamped()};
  const double x = a.value;
  const double y = b.value;
  if (a.out_of_range() || b.out_of_range() || !std::isnormal(x / y)) {
    return wide_product(whole_of(a), reciprocal(whole_of(b)));
  }
  const double q = mended(x, y, x / y);
  if (x == y && is_far_below(Wide::of_rest(b.rest), Wide::of_rest(a.rest))) a.rest = 0;  // as in +
  const Wide left =
      Wide::of_rest(a.rest) + Wide::of_rest(b.rest) * Wide(-q) +
      net({std::fma(-q, y, x), decimal_excess(x), -q * decimal_excess(y), -decimal_excess(q) * y});
  return joined(q, left * reciprocal(Wide(y)));
}

bool operator<(Precise a, Precise b) {
  if (is_near_one(a.value) && is_near_one(b.value) && (a.rest != 0 || b.rest != 0)) {
    return (a + -b).clamped() < 0;
  }
  if (a.value != b.value || std::isnormal(a.value)) return a.value < b.value;
  const Wide x = whole_of(a);
  const Wide y = whole_of(b);
  if (x.negative() != y.negative()) return x.negative();
  return x.negative() ? y.ln() < x.ln() : x.ln() < y.ln();
}

namespace precise {

Precise abs(Precise a) { return std::signbit(a.clamped()) ? -a : a; }

Precise exp(Precise a) {
  const double rough = std::exp(a.value);
  if (is_extreme(a) || std::isnan(rough)) return {rough};
  if (is_near_one(rough)) return joined(1, whole_of(expm1(a)));
  return std::isnormal(rough) ? Precise{rough} : from(Wide::exp(a.value));
}

Precise expm1(Precise a) {
  const double rough = std::expm1(a.value);
  if (a.out_of_range() && std::isfinite(a.value)) return a;
  const bool lossy = (a.value < 0 && is_near_one(rough)) || std::isinf(rough);
  return lossy ? exp(a) + Precise{-1} : Precise{rough};
}

Precise log(Precise a) {
  if (a.out_of_range()) return whole_of(a).negative() ? kNoNumber : Precise{whole_of(a).ln()};
  if (a.value < 0 || !is_near_one(a.value) || a.rest == kUnknown) return {std::log(a.value)};
  const Precise gap = a + Precise{-1};
  return gap.out_of_range() ? gap : Precise{std::log1p(gap.value)};
}

Precise log1p(Precise a) {
  if (a.out_of_range()) return std::isinf(a.value) ? log(a) : a;
  return is_near_one(a.value) ? log(a + Precise{1}) : Precise{std::log1p(a.value)};
}

Precise sqrt(Precise a) {
  const double rough = std::sqrt(a.clamped());
  // As far as `mended` goes, the exponent is whole: the root of a whole number is rounded right.
  return raised(a, {0.5}, rough, mended(a.value, 0, rough));
}

Precise pow(Precise a, Precise b) {
  const double rough = std::pow(a.clamped(), b.value);
  return raised(a, b, rough, mended(a.value, b.value, rough, kPowerError));
}

// Both signs come from one exponential, so that sigmoid(a) + sigmoid(-a) is 1.
Precise sigmoid(Precise a) {
  const Precise odds = exp({-std::abs(a.value)});
  const Precise less = odds / (Precise{1} + odds);
  const double e = std::exp(-std::abs(a.value));
  return with_value(a.value < 0 ? less : Precise{1} + -less, (a.value < 0 ? e : 1) / (1 + e));
}

Precise tanh(Precise a) {
  const double rough = std::tanh(a.value);
  if (!is_near_one(rough)) return a.out_of_range() ? a : Precise{rough};
  const Precise size = Precise{1} + Precise{-2} * sigmoid({-2 * std::abs(a.value)});
  return a.value < 0 ? -size : size;
}

Precise softplus(Precise a) {
  return a.value < -40 ? exp(a) : a.value > 40 ? a : Precise{special::softplus(a.value)};
}

Precise erf(Precise a) {
  if (a.out_of_range() && std::isfinite(a.value)) return a * Precise{2 * std::numbers::inv_sqrtpi};
  const double rough = std::erf(a.value);
  if (!is_near_one(rough)) return {rough};
  const Precise tail = normal_cdf({-std::numbers::sqrt2 * std::abs(a.value)});
  const Precise size = Precise{1} + Precise{-2} * tail;
  return a.value < 0 ? -size : size;
}

Precise normal_cdf(Precise a) {
  const double rough = special::normal_cdf(a.value);
  if (is_near_one(rough)) return Precise{1} + -normal_cdf({-a.value});
  return std::isnormal(rough) ? Precise{rough} : exp({special::log_normal_cdf(a.value)});
}

Precise log_normal_cdf(Precise a) {
  return a.value > 0 ? log1p(-normal_cdf({-a.value})) : Precise{special::log_normal_cdf(a.value)};
}

}  // namespace precise
}  // namespace sepset::formula
