#pragma once

#include <span>
#include <string_view>

#include "runtime/formula/formula.hpp"
#include "runtime/formula/symbol.hpp"

namespace sepset::formula {

// How an operation bears rounding, and so what care it takes to get it right.
enum class Rounding : std::uint8_t {
  none,         // it adds no error, and magnifies none
  jumps,        // the last digit of an operand may decide it
  remainder,    // the same, and it rounds
  sum,          // it may cancel
  product,      // it may leave the range of a double
  power,        // the same, and it magnifies the error of its base
  function,     // its result may be near 1, or out of range
  exponential,  // the same, but only the absolute error of its operand counts
  logarithm,    // the relative error of its operand counts
};

template <class Number>
struct Operands {
  const Node& node;
  Number a, b, c;
};

// A node, its first two operands, and which operand varies.
struct Variation {
  Symbol self, a, b;
  std::size_t k;
};

// A row of the table of operations. The SIMD forms in kernels.cpp are optional.
struct Operation {
  Op op;
  std::string_view name;  // of a function of one number, or an operator's sign; else empty
  int operands;           // 0 for the leaves and `choose`, which have no function either
  Rounding rounding;
  double (*rough)(const Operands<double>&);
  Precise (*precise)(const Operands<Precise>&);      // null where doubles lose nothing
  Symbol (*derivative)(const Variation&) = nullptr;  // null where it is 0
};

std::span<const Operation> operations();
inline const Operation& operation_of(Op op) { return operations()[static_cast<std::size_t>(op)]; }

// The meaning of every operation but the leaves and `choose`.
Precise apply(const Node& node, Precise a, Precise b, Precise c);

// Lane i is data[i & mask]. A constant has mask 0, and fills one widest vector.
struct Lanes {
  const double* data = nullptr;
  std::size_t mask = 0;

  double operator[](std::size_t i) const { return data[i & mask]; }
};

// The same as far as doubles go, lane by lane.
void apply_roughly(const Node& node, Lanes a, Lanes b, Lanes c, std::size_t count, double* out);

}  // namespace sepset::formula
