#pragma once

#include <cmath>

namespace sepset::sparse {

// About 32 digits, as the sum of two doubles (Dekker 1971).
struct Doubled {
  double high;
  double low;

  Doubled() = default;
  Doubled(double number, double rest = 0) : high(number), low(rest) {}
  explicit operator double() const { return high; }

  Doubled operator-() const { return {-high, -low}; }
  friend Doubled operator+(Doubled a, Doubled b) {
    const Doubled highs = exact_sum(a.high, b.high);
    return exact_sum(highs.high, highs.low + (a.low + b.low));
  }
  friend Doubled operator-(Doubled a, Doubled b) { return a + -b; }
  friend Doubled operator*(Doubled a, Doubled b) {
    const double product = a.high * b.high;
    return exact_sum(product,
                     std::fma(a.high, b.high, -product) + (a.high * b.low + a.low * b.high));
  }
  friend Doubled operator/(Doubled a, Doubled b) {
    const double quotient = a.high / b.high;
    return exact_sum(quotient, (a - b * quotient).high / b.high);
  }
  Doubled& operator+=(Doubled b) { return *this = *this + b; }
  Doubled& operator-=(Doubled b) { return *this = *this - b; }

 private:
  static Doubled exact_sum(double a, double b) {
    const double sum = a + b;
    const double from_b = sum - a;
    return {sum, (a - (sum - from_b)) + (b - from_b)};
  }
};

}  // namespace sepset::sparse
