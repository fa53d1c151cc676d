#include "runtime/density/addends.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace sepset::continuous {

using formula::Node, formula::Op;

Dependence::Dependence(Scalar root, FunctionRef<bool(const Node&)> is_source) : order_(root) {
  reads_.reserve(order_.nodes.size());
  for (const Node* node : order_.nodes) {
    reads_.push_back(is_leaf(*node) || node->op == Op::input
                         ? is_source(*node)
                         : std::ranges::any_of(node->inputs(), std::cref(*this)));
  }
}

Dependence::Dependence(Scalar root, std::span<const std::uint32_t> columns)
    : Dependence(root, [&](const Node& node) {
        return is_leaf(node) && std::ranges::binary_search(columns, node.slot);
      }) {}

std::vector<Addend> addends_of(Scalar energy, const Dependence& reads) {
  const formula::Order& order = reads.order();
  std::vector<std::optional<double>> factors(order.nodes.size());
  const auto hand_on = [&](Scalar part, double factor) {
    if (!reads(part)) return;
    std::optional<double>& sum = factors[order[part.node]];
    sum = sum.value_or(0) + factor;
  };
  const auto is_factor = [](Scalar s) { return s.constant() && std::isfinite(s.value); };
  hand_on(energy, 1);
  std::vector<Addend> addends;
  for (std::size_t i = factors.size(); i-- > 0;) {
    const std::optional<double> reached = factors[i];
    if (!reached) continue;
    const double factor = *reached;
    const Op op = order.nodes[i]->op;
    const std::span<const Scalar> in = order.nodes[i]->operands;
    if (op == Op::add || op == Op::subtract) {
      hand_on(in[0], factor);
      hand_on(in[1], op == Op::add ? factor : -factor);
    } else if (op == Op::negate) {
      hand_on(in[0], -factor);
    } else if (op == Op::multiply && (is_factor(in[0]) || is_factor(in[1]))) {
      const std::size_t k = is_factor(in[0]) ? 0 : 1;
      hand_on(in[1 - k], factor * in[k].value);
    } else if (op == Op::select && !reads(in[0]) && in[2].is(kInfinity)) {
      hand_on(in[1], factor);
    } else {
      addends.push_back({factor, Scalar(order.nodes[i])});
    }
  }
  std::ranges::reverse(addends);
  return addends;
}

Scalar sum_of(formula::Builder& builder, std::span<const Addend> addends) {
  Scalar sum = 0.0;
  for (const auto& [factor, value] : addends) {
    sum = factor == -1 ? builder.make(Op::subtract, {sum, value})
                       : builder.make(Op::add, {sum, builder.make(Op::multiply, {value, factor})});
  }
  return sum;
}

Scalar part_reading(formula::Builder& builder, Scalar energy,
                    std::span<const std::uint32_t> columns) {
  return sum_of(builder, addends_of(energy, Dependence(energy, columns)));
}

}  // namespace sepset::continuous
