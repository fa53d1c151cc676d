#include "runtime/density/state_tape.hpp"

#include <algorithm>

namespace sepset::continuous {
namespace {

using formula::Node, formula::Op;

// Appends the formula with each state of the axis in its place.
void append_states(formula::Builder& builder, Scalar root, StateTape::Axis axis,
                   std::vector<Scalar>& out) {
  const formula::Order order(root, formula::kState);
  std::vector<Scalar> made(order.nodes.size());
  std::vector<Scalar> in;
  const auto now = [&](Scalar old) { return old.on_state() ? made[order[old.node]] : old; };
  for (State state = 0; state < axis.size; ++state) {
    for (std::size_t i = 0; i < made.size(); ++i) {
      const Node& node = *order.nodes[i];
      if (node.op == Op::axis) {
        made[i] = node.slot == axis.column ? Scalar(state) : Scalar(&node);
      } else if (node.op == Op::choose && now(node.operands[0]).constant()) {
        made[i] = now(node.operands[static_cast<std::size_t>(now(node.operands[0]).value) + 1]);
      } else {
        in.clear();
        for (const Scalar operand : node.inputs()) in.push_back(now(operand));
        made[i] = builder.remake(node, in);
      }
    }
    out.push_back(now(root));
  }
}

}  // namespace

StateTape::StateTape(const Plate& plate, Scalar formula, std::span<const Axis> axes,
                     const Context& context)
    : tape_(compile(plate, formula, axes, context)) {}

Tape StateTape::compile(const Plate& plate, Scalar formula, std::span<const Axis> axes,
                        const Context& context) {
  constexpr std::size_t kFewEntries = 64;
  constexpr std::size_t kFewInstances = 8;
  for (const Axis axis : axes) entries_ *= axis.size;
  unrolled_ = entries_ > kFewEntries && plate.count < kFewInstances;
  context.require_memory(static_cast<double>(entries_) * 200, "a table of a finite variable");
  if (!unrolled_) {
    std::vector<Scalar> outputs{formula};
    for (const Axis axis : axes) {
      std::vector<Scalar> longer;
      for (const Scalar output : outputs) append_states(*builder_, output, axis, longer);
      outputs = std::move(longer);
      context.throw_if_stopped();
    }
    return {plate, outputs, context};
  }

  Selection rows(plate.count * entries_);
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = static_cast<std::uint32_t>(i / entries_);
  Plate unrolled = plate.select(rows);
  const std::size_t first_input = unrolled.inputs.size();
  std::size_t stride = entries_;
  for (const Axis axis : axes) {
    stride /= axis.size;
    Buffer<VarId> states(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i)
      states[i] = static_cast<VarId>(i / stride % axis.size);
    unrolled.inputs.push_back({compact_column(0, std::move(states))});
  }
  formula = builder_->rewrite(formula, [&](const Node& node, std::span<const Scalar> in) {
    const auto at = std::ranges::find(axes, node.slot, &Axis::column);
    return node.op == Op::axis && at != axes.end()
               ? builder_->leaf(Op::input, first_input + (at - axes.begin()))
               : builder_->remake(node, in);
  });
  return {unrolled, {&formula, 1}, context};
}

}  // namespace sepset::continuous
