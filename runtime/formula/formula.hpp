#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "runtime/formula/precise.hpp"

// What is left of an expression once constants are folded and functions inlined: a graph of
// operations on doubles. An error is a NaN, which every operation hands on, except that `select`,
// `choose`, `scale`, `all` and `any` ignore the operands that they do not need. So a batch can
// compute both sides of a guard, and look for the culprit only if a NaN comes out.
namespace sepset::formula {

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

enum class Op : std::uint8_t {
  input,     // a number per instance: Space::inputs[slot]
  variable,  // the state of an element (operand 0) of declaration `slot`, or its real value
  child,     // the same for the variable that the term defines
  axis,      // what lowering makes of a free variable: its position in the table
  failure,   // NaN, for the reason in `detail`

  negate,
  abs,
  sqrt,
  floor,
  ceil,
  round,
  exp,
  log,
  log1p,
  expm1,
  tanh,
  sigmoid,
  softplus,  // ln(1 + e^a)
  sin,
  cos,
  erf,
  normal_cdf,
  log_normal_cdf,
  lgamma,
  log_factorial,
  held,       // a, without a derivative: for a shift that cancels
  rough,      // a, for which plain doubles will do even where sums in it cancel
  valid,      // 0 for NaN, else 1
  gather,     // array()[a]
  parameter,  // Space::parameters[a], which lies in block `slot`
  number,     // the number that state a stands for, by `lookup`
  locate,     // the state that stands for a, by `lookup`

  add,
  noisy_add,  // a sum of ln P(this cause does not fire)
  subtract,
  multiply,
  scale,  // a * b, but 0 where a is 0, whatever b is
  divide,
  modulo,
  power,
  atan2,
  polygamma,    // the derivative of order b + 1 of lgamma, at a
  student_cdf,  // at a, with b degrees of freedom
  gamma_cdf,    // at a, with shape b and rate 1
  log_gamma_cdf,
  log_gamma_tail,  // ln(1 - gamma_cdf)
  minimum,
  maximum,
  equal,
  not_equal,
  less,
  less_equal,
  all,
  any,
  check,  // a where b holds; `text` is the complaint, with {} for a

  select,        // a ? b : c
  step,          // a * c + b, where b is an index into c elements
  log_beta_cdf,  // at a, with the shapes b and c
  choose,        // operand a + 1

  count,  // of the rows in operations.cpp
};

constexpr bool is_lazy(Op op) {
  return op == Op::all || op == Op::any || op == Op::select || op == Op::scale;
}

// What a formula depends on.
inline constexpr std::uint8_t kInstance = 1;
inline constexpr std::uint8_t kState = 2;
inline constexpr std::uint8_t kParameter = 4;

// Where a node was written. Only whoever built the formula can read it.
struct Origin {
  const void* source = nullptr;
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
};

struct Node;

// A constant, or a formula.
struct Scalar {
  Scalar(double number = 0) : value(number) {}
  Scalar(Precise number) : value(number.value), rest(number.rest) {}
  explicit Scalar(const Node* formula) : node(formula) {}

  const Node* node = nullptr;
  double value = 0;
  double rest = 0;

  [[nodiscard]] Precise precise() const { return {value, rest}; }
  [[nodiscard]] bool constant() const { return node == nullptr; }
  [[nodiscard]] bool is(double number) const { return constant() && precise() == Precise{number}; }
  [[nodiscard]] bool is(Op op) const;
  [[nodiscard]] std::uint8_t depends() const;
  [[nodiscard]] bool on_state() const { return (depends() & kState) != 0; }
  // A formula that depends on nothing did not fold because it has no value.
  [[nodiscard]] bool failed() const { return !constant() && depends() == 0; }
  bool operator==(const Scalar&) const = default;
};

struct Node {
  Op op = Op::failure;
  std::uint8_t depends = 0;
  std::uint32_t slot = 0;
  std::span<const Scalar> operands;
  const void* detail = nullptr;
  double (*lookup)(const void* detail, double a) = nullptr;
  Origin origin;
  std::string_view text;  // for errors: what is indexed or looked up in

  // What has to be evaluated first.
  [[nodiscard]] std::span<const Scalar> inputs() const {
    return op <= Op::failure ? std::span<const Scalar>() : operands;
  }
  [[nodiscard]] const Numbers& array() const { return *static_cast<const Numbers*>(detail); }
};

inline bool Scalar::is(Op op) const { return node != nullptr && node->op == op; }
inline std::uint8_t Scalar::depends() const { return node == nullptr ? 0 : node->depends; }

// The nodes of a formula, operands first and from left to right. Formulas may be millions deep.
struct Order {
  // With `only`, just the nodes that depend on it.
  explicit Order(Scalar root, std::uint8_t only = 0) : Order(std::span(&root, 1), only) {}
  explicit Order(std::span<const Scalar> roots, std::uint8_t only = 0);

  [[nodiscard]] std::uint32_t operator[](const Node* node) const { return positions.at(node); }
  // How many operands refer to each node.
  [[nodiscard]] std::vector<std::uint32_t> uses() const;

  std::vector<const Node*> nodes;
  std::unordered_map<const Node*, std::uint32_t> positions;
};

// The leaves of kind `op` (variable or axis), in order of first mention.
std::vector<const Node*> leaves_of(Scalar root, Op op);

}  // namespace sepset::formula
