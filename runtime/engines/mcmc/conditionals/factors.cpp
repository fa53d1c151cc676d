#include "runtime/engines/mcmc/conditionals/factors.hpp"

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

Plate first_of(const Plate& plate) {
  const std::uint32_t row = 0;
  return plate.select({&row, 1});
}

}  // namespace sepset::continuous::conditionals
