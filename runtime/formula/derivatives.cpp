#include "runtime/formula/derivatives.hpp"

#include <cmath>
#include <optional>

#include "runtime/formula/operations.hpp"
#include "runtime/formula/symbol.hpp"
#include "runtime/support/cancellation.hpp"

namespace sepset::formula {
namespace {

// coefficient * factor. Signs and constants stay outside, where they cost nothing.
struct Multiple {
  double coefficient = 1;
  Symbol factor = 1;
  bool guarded = false;  // where it is 0, what it would multiply may be no number

  [[nodiscard]] Symbol whole() const { return coefficient == -1 ? -factor : factor * coefficient; }
};

Multiple multiple_of(Symbol x) {
  const auto ordinary = [](Scalar s) { return s.constant() && std::isnormal(s.value); };
  double coefficient = 1;
  while (true) {
    if (ordinary(x.value)) return {coefficient * x.value.value, 1};
    if (!x.value.is(Op::negate) && !x.value.is(Op::multiply)) return {coefficient, x};
    const std::span<const Scalar> in = x.value.node->operands;
    if (in.size() == 2 && !ordinary(in[0]) && !ordinary(in[1])) return {coefficient, x};
    const std::size_t rest = ordinary(in[0]) ? 1 : 0;
    coefficient *= in.size() == 1 ? -1 : in[1 - rest].value;
    x = x.with(in[rest]);
  }
}

// Either use shows that the node has a value, so the sum is guarded only if both are.
Multiple sum_of(const Multiple& a, const Multiple& b) {
  const bool guarded = a.guarded && b.guarded;
  if (a.factor.value == b.factor.value)
    return {sum_or_zero(a.coefficient, b.coefficient), a.factor, guarded};
  if (a.coefficient == b.coefficient) return {a.coefficient, a.factor + b.factor, guarded};
  if (a.coefficient == -b.coefficient) return {a.coefficient, a.factor - b.factor, guarded};
  return {1, a.whole() + b.whole(), guarded};
}

// Whether the operation may ignore operand k. Its partial derivative is then 0.
bool may_ignore(Op op, std::size_t k) {
  return op == Op::minimum || op == Op::maximum || ((is_lazy(op) || op == Op::choose) && k > 0);
}

Symbol partial(Builder& builder, const Node& node, std::size_t k) {
  const auto operand = [&](std::size_t i) {
    return Symbol(builder, i < node.operands.size() ? node.operands[i] : 0.0, node.origin);
  };
  const auto derivative = operation_of(node.op).derivative;
  if (derivative == nullptr) return 0;
  return derivative({{builder, Scalar(&node), node.origin}, operand(0), operand(1), k});
}

Multiple chained(const Multiple& outer, Symbol slope, bool ignorable) {
  const Multiple inner = multiple_of(slope);
  const bool constant = inner.factor.value.constant();
  return {outer.coefficient * inner.coefficient,
          outer.guarded ? of(Op::scale, outer.factor, inner.factor)
          : ignorable   ? of(Op::scale, inner.factor, outer.factor)
                        : outer.factor * inner.factor,
          outer.guarded || (ignorable && !constant)};
}

}  // namespace

std::vector<Adjoint> adjoints(Builder& builder, std::span<const Adjoint> seeds,
                              FunctionRef<bool(const Node&)> stop) {
  std::vector<Scalar> roots;
  for (const Adjoint& seed : seeds) roots.push_back(seed.node);
  const Order order(roots, kParameter);
  std::vector<std::optional<Multiple>> totals(order.nodes.size());
  const auto followed = [](Scalar scalar) { return (scalar.depends() & kParameter) != 0; };
  const auto add = [&](Scalar to, const Multiple& share) {
    std::optional<Multiple>& total = totals[order[to.node]];
    total = total ? sum_of(*total, share) : share;
  };
  for (const Adjoint& seed : seeds) {
    if (!followed(seed.node) || seed.value.is(0.0)) continue;
    Multiple share = multiple_of({builder, seed.value});
    share.guarded = !seed.value.constant();
    add(seed.node, share);
  }

  std::vector<Adjoint> found;
  for (std::size_t i = totals.size(); i-- > 0;) {
    const std::optional<Multiple> total = totals[i];
    if (!total || total->coefficient == 0) continue;
    const Node& node = *order.nodes[i];
    if (node.op == Op::parameter || stop(node)) {
      found.push_back({Scalar(&node), total->whole().value});
      continue;
    }
    for (std::size_t k = 0; k < node.operands.size(); ++k) {
      if (!followed(node.operands[k])) continue;
      const Symbol slope = partial(builder, node, k);
      if (slope.value.is(0.0)) continue;
      add(node.operands[k], chained(*total, slope, may_ignore(node.op, k)));
    }
  }
  return {found.rbegin(), found.rend()};
}

}  // namespace sepset::formula
