#include "runtime/density/polynomial.hpp"

#include <algorithm>

namespace sepset::continuous {

using formula::Node, formula::Op;

Polynomial::Polynomial(formula::Builder& builder, Scalar formula,
                       const std::vector<bool>& columns) {
  formula_ = builder.rewrite(formula, [&](const Node& node, std::span<const Scalar> operands) {
    if (!is_leaf(node))
      return without_roots(builder, noted(builder, builder.remake(node, operands)));
    if (columns[node.slot]) parts_[&node] = {node.op == Op::axis ? kHigher : 1, 1};
    return Scalar(&node);
  });
}

int Polynomial::linear_width(const Node& node) const {
  const Part found = part(Scalar(&node));
  return found.degree == 1 ? found.width : 0;
}

Polynomial::Part Polynomial::part(Scalar formula) const {
  const auto found = parts_.find(formula.node);
  return found == parts_.end() ? Part() : found->second;
}

int Polynomial::degree_of(const Node& node) const {
  const std::span<const Scalar> in = node.inputs();
  int most = 0;
  for (const Scalar operand : in) most = std::max(most, part(operand).degree);
  if (most == 0) return 0;
  const auto most_unless = [&](std::size_t k) { return part(in[k]).degree == 0 ? most : kHigher; };
  switch (node.op) {
    case Op::negate:
    case Op::rough:
    case Op::add:
    case Op::noisy_add:
    case Op::subtract:
      return most;
    case Op::multiply:
    case Op::scale:
      // MultiNormal hands on the mistakes in what it does not read as 0 * held(...).
      if ((in[0].is(Op::held) && in[1].is(0.0)) || (in[1].is(Op::held) && in[0].is(0.0))) return 0;
      return std::min(part(in[0]).degree + part(in[1]).degree, kHigher);
    case Op::divide:
    case Op::check:
      return most_unless(1);
    case Op::select:
    case Op::choose:
      return most_unless(0);
    case Op::power:
      return in[1].is(1.0) ? most : kHigher;
    default:
      return kHigher;
  }
}

Scalar Polynomial::noted(formula::Builder& builder, Scalar formula) {
  if (formula.constant() || is_leaf(*formula.node) || parts_.contains(formula.node)) return formula;
  constexpr int kWidest = 1000;
  const Node& node = *formula.node;
  const std::span<const Scalar> in = node.inputs();
  Part made{degree_of(node)};
  if (made.degree == 0) return formula;
  for (const Scalar operand : in) made.width = std::min(made.width + part(operand).width, kWidest);
  if (node.op == Op::abs || node.op == Op::sqrt) {
    made.root = &node;
    made.factor = 1;
  } else if (node.op == Op::negate || node.op == Op::multiply || node.op == Op::divide) {
    const std::size_t k = node.op == Op::multiply && part(in[0]).degree == 0 ? 1 : 0;
    const Part inner = part(in[k]);
    if (inner.root != nullptr && (in.size() == 1 || part(in[1 - k]).degree == 0)) {
      std::vector<Scalar> operands(in.begin(), in.end());
      operands[k] = inner.factor;
      made.root = inner.root;
      made.factor = builder.remake(node, operands);
    }
  }
  parts_[&node] = made;
  return formula;
}

Scalar Polynomial::without_roots(formula::Builder& builder, Scalar formula) {
  if (!formula.is(Op::multiply)) return formula;
  const Part a = part(formula.node->operands[0]);
  const Part b = part(formula.node->operands[1]);
  if (a.root == nullptr || a.root != b.root) return formula;
  const auto times = [&](Scalar x, Scalar y) {
    return noted(builder, builder.make(Op::multiply, {x, y}));
  };
  const Scalar inner = a.root->operands[0];
  return times(times(a.factor, b.factor), a.root->op == Op::abs ? times(inner, inner) : inner);
}

}  // namespace sepset::continuous
