#include "runtime/formula/logarithm.hpp"

#include "runtime/formula/symbol.hpp"

namespace sepset::formula {
namespace {

// The operands [first, last) whose logarithms make up the node's.
std::pair<std::size_t, std::size_t> factors_of(const Node& node, const Enclosure& bounds) {
  const auto low = [&](std::size_t k) { return bounds(node.operands[k]).low; };
  switch (node.op) {
    case Op::select:
    case Op::choose:
      return {1, node.operands.size()};
    case Op::check:
    case Op::sqrt:
      return {0, 1};
    case Op::power:
      return {0, low(0) >= 0 ? 1 : 0};
    case Op::multiply:
    case Op::divide:
      // Beside a positive factor, a negative one has no logarithm either way.
      return {0, (low(0) >= 0 && low(1) >= 0) || low(0) > 0 || low(1) > 0 ? 2 : 0};
    case Op::minimum:
    case Op::maximum:
      return {0, low(0) >= 0 && low(1) >= 0 ? 2 : 0};
    default:
      return {0, 0};
  }
}

// Of a weight that does not split.
Symbol energy_of(Symbol weight) {
  const Scalar w = weight.value;
  const auto operand = [&](Scalar x, std::size_t k) { return weight.with(x.node->operands[k]); };
  if (w.is(Op::exp)) return -operand(w, 0);
  if (w.is(Op::sigmoid)) return of(Op::softplus, -operand(w, 0));
  if (w.is(Op::normal_cdf)) return -of(Op::log_normal_cdf, operand(w, 0));
  if (!w.is(Op::subtract) || !w.node->operands[0].is(1.0)) return -ln(weight);
  const Scalar p = w.node->operands[1];
  if (p.is(Op::exp)) return -ln(-of(Op::expm1, operand(p, 0)));
  if (p.is(Op::sigmoid)) return of(Op::softplus, operand(p, 0));
  if (p.is(Op::normal_cdf)) return -of(Op::log_normal_cdf, -operand(p, 0));
  return -of(Op::log1p, -weight.with(p));
}

// `in` has the energies of the factors in place of these.
Symbol energy_from(Symbol weight, std::vector<Scalar>& in) {
  const Node& node = *weight.value.node;
  const Symbol a = weight.with(in[0]);
  const Symbol b = weight.with(in.back());
  switch (node.op) {
    case Op::sqrt:
      return a * 0.5;
    case Op::power:
      return of(Op::scale, b, a);
    case Op::multiply:
      return a + b;
    case Op::divide:
      return a + -b;
    case Op::minimum:
      return of(Op::maximum, a, b);
    case Op::maximum:
      return of(Op::minimum, a, b);
    case Op::check:
      // A failure is the old check's, whose complaint has the weight and not its logarithm.
      in[1] = of(Op::any, b, weight).value;
      [[fallthrough]];
    default:
      return weight.with(weight.builder->remake(node, in));
  }
}

}  // namespace

Scalar negative_log(Builder& builder, Scalar weight, KnownBounds known) {
  weight = without_idle_checks(builder, weight, known);
  if (weight.constant()) return energy_of({builder, weight}).value;
  const Enclosure bounds(weight, known);
  const Order& order = bounds.order();
  std::vector<bool> wanted(order.nodes.size());
  wanted.back() = true;
  for (std::size_t i = wanted.size(); i-- > 0;) {
    if (!wanted[i]) continue;
    const Node& node = *order.nodes[i];
    for (auto [k, last] = factors_of(node, bounds); k < last; ++k) {
      if (!node.operands[k].constant()) wanted[order[node.operands[k].node]] = true;
    }
  }

  std::vector<Scalar> energies(wanted.size());
  std::vector<Scalar> in;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (!wanted[i]) continue;
    const Node& node = *order.nodes[i];
    const Symbol self(builder, Scalar(&node), node.origin);
    const auto [first, last] = factors_of(node, bounds);
    in.assign(node.operands.begin(), node.operands.end());
    for (std::size_t k = first; k < last; ++k) {
      in[k] = in[k].constant() ? energy_of(self.with(in[k])).value : energies[order[in[k].node]];
    }
    energies[i] = (first == last ? energy_of(self) : energy_from(self, in)).value;
  }
  return energies.back();
}

Scalar with_logarithms_inward(Builder& builder, Scalar energy, KnownBounds known) {
  energy = without_idle_checks(builder, energy, known);
  return builder.rewrite(energy, [&](const Node& node, std::span<const Scalar> in) {
    if (node.op == Op::negate && in[0].is(Op::negate)) return in[0].node->operands[0];
    const bool complement = node.op == Op::log1p && in[0].is(Op::negate);
    if ((node.op != Op::log && !complement) || (node.depends & kParameter) == 0)
      return builder.remake(node, in);
    const Scalar weight =
        complement ? (1 - Symbol(builder, in[0].node->operands[0], node.origin)).value : in[0];
    const Scalar inward = negative_log(builder, weight, known);
    return inward.is(Op::negate) ? inward.node->operands[0] : builder.make(Op::negate, {inward});
  });
}

}  // namespace sepset::formula
