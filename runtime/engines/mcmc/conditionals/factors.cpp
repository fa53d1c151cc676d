#include "runtime/engines/mcmc/conditionals/factors.hpp"

#include <algorithm>
#include <array>

namespace sepset::continuous::conditionals {

using formula::Node, formula::Op;

std::vector<std::optional<Factors>> factors_of(formula::Builder& builder,
                                               std::span<const Addend> addends,
                                               const Dependence& first, const Dependence& second) {
  const formula::Order& order = first.order();
  std::vector<std::optional<Factors>> found(order.nodes.size());
  const auto of = [&](Scalar part) -> std::optional<Factors> {
    if (!first(part)) return Factors{1.0, part};
    return second(part) ? found[order[part.node]] : Factors{part, 1.0};
  };
  for (std::size_t i = 0; i < found.size(); ++i) {
    const Node& node = *order.nodes[i];
    const bool product = node.op == Op::multiply || node.op == Op::scale || node.op == Op::divide;
    if (!first(Scalar(&node)) || !second(Scalar(&node)) || (!product && node.op != Op::negate))
      continue;
    const std::optional<Factors> a = of(node.operands[0]);
    const std::optional<Factors> b = product ? of(node.operands[1]) : Factors{1.0, -1.0};
    if (!a || !b) continue;
    const Op op = product ? node.op : Op::multiply;
    found[i] = {builder.make(op, {a->first, b->first}), builder.make(op, {a->second, b->second})};
  }
  std::vector<std::optional<Factors>> result;
  for (const Addend& addend : addends) {
    std::optional<Factors> own = of(addend.value);
    if (own) own->first = builder.make(Op::multiply, {own->first, addend.factor});
    result.push_back(own);
  }
  return result;
}

bool varies(const Plate& plate, const Node& source) {
  return !is_single(is_leaf(source) ? plate.scope[source.slot] : plate.inputs[source.slot].column);
}

Scalar with_choices_outside(formula::Builder& builder, const Plate& plate, Scalar formula) {
  if (!formula.on_state()) return formula;
  const auto is_shared = [&](Scalar part) {
    return !Dependence(part, [&](const Node& node) { return varies(plate, node); })(part);
  };
  return builder.rewrite(formula, [&](const Node& node, std::span<const Scalar> in) {
    const bool slow = node.op == Op::power || (node.op >= Op::exp && node.op <= Op::log_factorial);
    if (!slow || (!in[0].is(Op::choose) && !in[0].is(Op::select)) ||
        (in.size() > 1 && !in[1].constant())) {
      return builder.remake(node, in);
    }
    std::vector<Scalar> options(in[0].node->operands.begin(), in[0].node->operands.end());
    if (options.size() > plate.count || !std::all_of(options.begin() + 1, options.end(), is_shared))
      return builder.remake(node, in);
    for (Scalar& option : std::span(options).subspan(1)) {
      const std::array operands{option, in.back()};
      option = builder.remake(node, std::span(operands).first(in.size()));
    }
    return builder.remake(*in[0].node, options);
  });
}

Plate first_of(const Plate& plate) {
  const std::uint32_t row = 0;
  return plate.select({&row, 1});
}

}  // namespace sepset::continuous::conditionals
