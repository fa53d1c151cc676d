#pragma once

#include <cmath>
#include <cstddef>

#include "runtime/support/buffer.hpp"

// A probability may be too small for a double, as 0.5^1200 is, or so near 1 that its complement is
// lost, as that of sigmoid(41) is. These numbers keep what the double drops, of any size: they
// are double-doubles whose first part stands for a decimal, as in decimal.hpp.
namespace sepset::formula {

// A share so small that adding it loses digits that a later difference may need.
inline constexpr double kSlight = 0x1p-18;

struct Precise {
  double value = 0;
  // 0, or a code for what `value` lacks: all of the number, if it is out of range.
  double rest = 0;

  [[nodiscard]] bool out_of_range() const { return rest != 0 && !std::isnormal(value); }
  // Whether the rest may be more than the rounding of an ordinary number.
  [[nodiscard]] bool is_delicate() const;
  // The nearest double that is neither 0 nor infinite, unless the number is.
  [[nodiscard]] double clamped() const;
  bool operator==(const Precise&) const = default;
};

// An array of them. `rests` stays empty until one is needed.
struct Numbers {
  Buffer<double> values;
  Buffer<double> rests;

  [[nodiscard]] Precise operator[](std::size_t k) const {
    return {values[k], rests.empty() ? 0 : rests[k]};
  }
  [[nodiscard]] bool any_out_of_range() const;
  void push_back(Precise number) {
    if (number.rest != 0 || !rests.empty()) {
      rests.resize(values.size(), 0.0);
      rests.push_back(number.rest);
    }
    values.push_back(number.value);
  }
};

// A result that is no number is NaN. So is a difference of which no digit is known.
Precise operator-(Precise a);
Precise operator+(Precise a, Precise b);
Precise operator*(Precise a, Precise b);
Precise operator/(Precise a, Precise b);
bool operator<(Precise a, Precise b);

namespace precise {

Precise abs(Precise a);
Precise exp(Precise a);
Precise expm1(Precise a);
Precise log(Precise a);
Precise log1p(Precise a);
Precise sqrt(Precise a);
Precise pow(Precise a, Precise b);
Precise sigmoid(Precise a);
Precise tanh(Precise a);
Precise softplus(Precise a);
Precise erf(Precise a);
Precise normal_cdf(Precise a);
Precise log_normal_cdf(Precise a);

}  // namespace precise
}  // namespace sepset::formula
