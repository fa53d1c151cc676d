#include "runtime/engines/newton/relaxation.hpp"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "runtime/density/polynomial.hpp"
#include "runtime/formula/derivatives.hpp"
#include "runtime/formula/operations.hpp"
#include "runtime/formula/symbol.hpp"

namespace sepset::continuous::newton {
namespace {

using formula::Adjoint, formula::Builder, formula::Node, formula::Op, formula::Symbol;

bool moves(Scalar formula) { return (formula.depends() & formula::kParameter) != 0; }

// factor * core, where the factor does not move.
struct Multiple {
  Symbol factor;
  Scalar core;
};

Multiple multiple_of(Builder& builder, Scalar formula) {
  Multiple made{{builder, 1.0}, formula};
  while (!made.core.constant()) {
    const std::span<const Scalar> in = made.core.node->operands;
    const auto other = [&](std::size_t k) { return made.factor.with(in[k]); };
    if (made.core.is(Op::negate)) {
      made = {-made.factor, in[0]};
    } else if (made.core.is(Op::multiply) && moves(in[0]) != moves(in[1])) {
      made = {made.factor * other(moves(in[0]) ? 1 : 0), in[moves(in[0]) ? 0 : 1]};
    } else if (made.core.is(Op::divide) && !moves(in[1])) {
      made = {made.factor / other(1), in[0]};
    } else {
      break;
    }
  }
  return made;
}

// factor * core^2
std::optional<Multiple> as_square(Builder& builder, const Node& node) {
  if (node.op != Op::multiply || !std::ranges::all_of(node.operands, moves)) return std::nullopt;
  const Multiple a = multiple_of(builder, node.operands[0]);
  const Multiple b = multiple_of(builder, node.operands[1]);
  if (a.core != b.core) return std::nullopt;
  return Multiple{a.factor * b.factor, a.core};
}

// The operand in which an operation is strictly convex or concave, if it has one.
std::optional<std::size_t> curved_operand(const Node& node) {
  switch (node.op) {
    case Op::divide:
      return moves(node.operands[1]) ? std::optional<std::size_t>(1) : std::nullopt;
    case Op::power:
      return moves(node.operands[1]) ? 1 : 0;
    case Op::sqrt:
    case Op::exp:
    case Op::expm1:
    case Op::log:
    case Op::log1p:
    case Op::softplus:
    case Op::log_normal_cdf:
    case Op::lgamma:
    case Op::log_factorial:
      return 0;
    default:
      return std::nullopt;
  }
}

class Majorizer {
 public:
  Majorizer(Builder& builder, const Polynomial& polynomial)
      : builder_(builder), polynomial_(polynomial) {}

  // The tangent's rise from the point in hand, where it is 0.
  Symbol rise(Scalar formula) {
    const Adjoint seed{formula, 1.0};
    const auto is_linear = [&](const Node& node) { return polynomial_.linear_width(node) > 0; };
    Symbol sum = symbol(0.0);
    for (const auto& [part, slope] : formula::adjoints(builder_, {&seed, 1}, is_linear))
      sum = sum + held(symbol(slope)) * (symbol(part) - held(symbol(part)));
    return sum;
  }

  // d' G d / 2, from the outermost curved nodes inwards.
  Symbol bowl(Scalar energy) {
    constexpr int kDeepest = 8;
    const auto is_curved = [&](const Node& node) {
      return node.op == Op::abs || curved_operand(node) || as_square(builder_, node);
    };
    Symbol sum = symbol(0.0);
    const auto add = [&](Scalar adjoint, Symbol curvature, Scalar inner) {
      const Symbol weight = of(Op::maximum, of(Op::scale, symbol(adjoint), curvature * 0.5), 0);
      const Symbol step = rise(inner);
      sum = sum + of(Op::scale, held(weight), step * step);
    };
    std::vector<Adjoint> seeds{{energy, 1.0}};
    for (int depth = 0; depth < kDeepest && !seeds.empty(); ++depth) {
      const std::vector<Adjoint> found = formula::adjoints(builder_, seeds, is_curved);
      seeds.clear();
      for (const auto& [at, adjoint] : found) {
        const Node& node = *at.node;
        if (const std::optional<Multiple> square = as_square(builder_, node)) {
          add(adjoint, square->factor * 2, square->core);
        } else if (node.op == Op::abs) {
          add(adjoint, of(Op::select, symbol(at), 1 / symbol(at), 0), node.operands[0]);
        } else if (const std::optional<std::size_t> k = curved_operand(node)) {
          add(adjoint, second_derivative(node, *k), node.operands[*k]);
          for (std::size_t j = 0; j < node.operands.size(); ++j) {
            seeds.push_back(
                {node.operands[j], of(Op::scale, symbol(adjoint), derivative(node, j)).value});
          }
        }
      }
    }
    return sum;
  }

  static Symbol held(Symbol x) { return moves(x.value) ? of(Op::held, x) : x; }

 private:
  Symbol symbol(Scalar value) { return {builder_, value}; }

  Symbol derivative(const Node& node, std::size_t k) {
    return formula::operation_of(node.op).derivative(
        {symbol(Scalar(&node)), symbol(node.operands[0]), symbol(node.operands.back()), k});
  }

  Symbol second_derivative(const Node& node, std::size_t k) {
    const Adjoint seed{derivative(node, k).value, 1.0};
    const auto is_operand = [&](const Node& other) {
      return std::ranges::count(node.operands, Scalar(&other)) > 0;
    };
    for (const auto& [at, slope] : formula::adjoints(builder_, {&seed, 1}, is_operand)) {
      if (at == node.operands[k]) return symbol(slope);
    }
    return symbol(0.0);
  }

  Builder& builder_;
  const Polynomial& polynomial_;
};

bool is_wall(const Node& node) { return node.op == Op::select && node.operands[2].is(kInfinity); }

// Whether the formula is a sum of squares, which can reach 0.
bool is_norm(Builder& builder, Scalar formula) {
  std::vector parts{formula};
  std::unordered_set<const Node*> seen;
  while (!parts.empty()) {
    const Scalar part = multiple_of(builder, parts.back()).core;
    parts.pop_back();
    if (part.is(0.0) || (moves(part) && !seen.insert(part.node).second)) continue;
    if (!moves(part)) return false;
    const std::span<const Scalar> in = part.node->operands;
    if (part.is(Op::add)) {
      parts.insert(parts.end(), in.begin(), in.end());
    } else if (part.is(Op::check) || part.is(Op::rough)) {
      parts.push_back(in[0]);
    } else if (!as_square(builder, *part.node)) {
      return false;
    }
  }
  return true;
}

bool is_truth(Scalar formula) {
  if (formula.is(Op::minimum) || formula.is(Op::maximum)) formula = formula.node->operands[1];
  return !formula.constant() && formula.node->op >= Op::equal && formula.node->op <= Op::any;
}

// Each part has a sign: 1 where it has to hold, and -1 where it must not. Data may decide which.
void add_comparisons(Builder& builder, Scalar condition, Limits& limits) {
  std::vector<std::pair<Scalar, Symbol>> parts{{condition, {builder, 1.0}}};
  while (!parts.empty()) {
    const Scalar part = parts.back().first;
    const Symbol sign = parts.back().second;
    parts.pop_back();
    if (!moves(part)) continue;
    const std::span<const Scalar> in = part.node->operands;
    const auto is = [&](Op holding, Op failing) {
      return (sign.value.is(1.0) && part.is(holding)) || (sign.value.is(-1.0) && part.is(failing));
    };
    const std::size_t k = moves(in[0]) ? 0 : 1;
    if (is(Op::all, Op::any) || is(Op::minimum, Op::maximum)) {
      for (const Scalar operand : in) parts.emplace_back(operand, sign);
    } else if (part.is(Op::less) || part.is(Op::less_equal)) {
      limits.slacks.push_back((sign * (sign.with(in[1]) - sign.with(in[0]))).value);
    } else if ((part.is(Op::equal) || part.is(Op::not_equal)) && is_truth(in[k]) &&
               !moves(in[1 - k])) {
      parts.emplace_back(in[k],
                         of(Op::select, of(part.node->op, sign.with(in[1 - k]), 0), -sign, sign));
    } else if (is(Op::equal, Op::not_equal)) {
      limits.has_equation = true;
    }
  }
}

}  // namespace

Scalar smoothed(Builder& builder, Scalar energy, Scalar width) {
  std::vector<Scalar> conditions;
  for (const Node* node : formula::Order(energy).nodes) {
    if (node->op == Op::select && !is_wall(*node)) conditions.push_back(node->operands[0]);
  }
  const formula::Order tested(conditions);
  const Symbol w(builder, width);
  return builder.rewrite(energy, [&](const Node& node, std::span<const Scalar> in) {
    const bool compares = node.op >= Op::equal && node.op <= Op::less_equal;
    if (!moves(Scalar(&node)) || compares || node.op == Op::held) return Scalar(&node);
    const Symbol a = w.with(in[0]);
    const Symbol b = w.with(in.back());
    if (node.op == Op::abs && tested.positions.contains(&node)) {
      // As in Huber's loss, the branches have to meet, so only the very tip may change.
      const Symbol tip = w * 1e-3;
      const Symbol size = of(Op::abs, a);
      return of(Op::select, of(Op::less, size, tip), a * a / (tip * 2) + tip * 0.5, size).value;
    }
    if (node.op == Op::abs) return of(Op::sqrt, a * a + w * w).value;
    const bool of_truths = std::ranges::any_of(in, [](Scalar operand) {
      return !operand.constant() && operand.node->op >= Op::equal && operand.node->op <= Op::any;
    });
    if ((node.op == Op::maximum || node.op == Op::minimum) && !of_truths) {
      const Symbol gap = of(Op::sqrt, (a - b) * (a - b) + w * w);
      const Symbol rounded = (node.op == Op::maximum ? a + b + gap : a + b - gap) * 0.5;
      return of(Op::select, of(Op::less, gap, kInfinity), rounded, of(node.op, a, b)).value;
    }
    const bool is_root = node.op == Op::sqrt || (node.op == Op::power && in[1].constant() &&
                                                 in[1].value > 0 && in[1].value < 2);
    if (!is_root || !is_norm(builder, in[0])) return builder.remake(node, in);
    return (node.op == Op::sqrt ? of(Op::sqrt, a + w * w) : of(Op::power, a + w * w, b)).value;
  });
}

Scalar blended(Builder& builder, Scalar energy, Scalar caution, std::size_t columns) {
  std::vector<bool> flags(columns);
  for (const Node* node : formula::Order(energy, formula::kParameter).nodes) {
    if (node->op == Op::parameter) flags[node->slot] = true;
  }
  const Polynomial polynomial(builder, energy, flags);
  if (polynomial.degree() <= 2) return energy;
  Majorizer majorizer(builder, polynomial);
  const Symbol exact(builder, polynomial.formula());
  const Symbol share = exact.with(caution);
  const Symbol model =
      Majorizer::held(exact) + majorizer.rise(exact.value) + majorizer.bowl(exact.value);
  return (of(Op::scale, 1 - share, exact) + of(Op::scale, share, model)).value;
}

Limits limits_of(Builder& builder, Scalar energy) {
  Limits limits;
  std::vector parts{energy};
  std::unordered_set<const Node*> seen;
  while (!parts.empty()) {
    const Scalar part = parts.back();
    parts.pop_back();
    if (!moves(part) || !seen.insert(part.node).second) continue;
    const std::span<const Scalar> in = part.node->operands;
    if (part.is(Op::add)) {
      parts.insert(parts.end(), in.begin(), in.end());
    } else if (part.is(Op::check)) {
      parts.push_back(in[0]);
    } else if (is_wall(*part.node)) {
      add_comparisons(builder, in[0], limits);
      parts.push_back(in[1]);
    }
  }
  return limits;
}

}  // namespace sepset::continuous::newton
