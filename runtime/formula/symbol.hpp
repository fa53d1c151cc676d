#pragma once

#include "runtime/formula/builder.hpp"

namespace sepset::formula {

// A formula under construction, for writing it as its equation. A plain number needs no builder,
// so each operation takes the builder and the origin of the first operand that has them.
struct Symbol {
  Symbol(double number) : value(number) {}
  Symbol(Builder& maker, Scalar scalar, Origin written = {})
      : builder(&maker), origin(written), value(scalar) {}

  // Another formula in the same place.
  [[nodiscard]] Symbol with(Scalar scalar) const { return {*builder, scalar, origin}; }

  Builder* builder = nullptr;
  Origin origin;
  Scalar value;
};

Symbol of(Op op, Symbol a);
Symbol of(Op op, Symbol a, Symbol b);
Symbol of(Op op, Symbol a, Symbol b, Symbol c);

// Op::check. One of the two has a builder, which the complaint outlives.
Symbol checked(Symbol value, Symbol condition, std::string_view complaint);

Symbol operator-(Symbol a);
inline Symbol operator+(Symbol a, Symbol b) { return of(Op::add, a, b); }
inline Symbol operator-(Symbol a, Symbol b) { return of(Op::subtract, a, b); }
inline Symbol operator*(Symbol a, Symbol b) { return of(Op::multiply, a, b); }
inline Symbol operator/(Symbol a, Symbol b) { return of(Op::divide, a, b); }
inline Symbol ln(Symbol a) { return of(Op::log, a); }

}  // namespace sepset::formula
