#include "compiler/evaluation/hoisting.hpp"

#include <algorithm>

#include "compiler/evaluation/tabulate.hpp"
#include "compiler/limits.hpp"

namespace sepset::semantics {
namespace {

// What takes many times as long as looking it up.
bool is_special_function(Op op) {
  return (op >= Op::exp && op <= Op::log_factorial) ||
         (op >= Op::power && op <= Op::log_gamma_tail) || op == Op::log_beta_cdf;
}

struct Footprint {
  std::uint64_t axes = 0;  // a bit for each place in the space
  bool costly = false;
  bool read_by_whole = false;  // it is an operand of a node that stays
};

Space space_over(std::uint64_t axes, const Space& whole) {
  Space space;
  for (std::size_t k = 0; k < whole.axes.size(); ++k) {
    if ((axes >> k & 1) != 0) space.axes.push_back(whole.axes[k]);
  }
  return space;
}

}  // namespace

Scalar with_parts_hoisted(Arena& arena, Scalar formula, const Space& space,
                          const Context& context) {
  constexpr double kLeastEntries = 1U << 16;
  constexpr double kLeastRepeats = 32;  // a part is worked out with more care than the whole
  const double entries = space.entries();
  if (space.count == 0 || space.axes.size() < 2 || space.axes.size() > 64 ||
      entries < kLeastEntries || entries > limits::kTableEntries)
    return formula;

  const Order order(formula, kState);
  std::vector<Footprint> prints(order.nodes.size());
  const auto is_part = [&](const Node& node, const Footprint& print) {
    return node.depends == kState &&
           kLeastRepeats * space_over(print.axes, space).entries() <= entries;
  };
  for (std::size_t i = 0; i < prints.size(); ++i) {
    const Node& node = *order.nodes[i];
    Footprint& own = prints[i];
    own.costly = is_special_function(node.op);
    for (std::size_t k = 0; k < space.axes.size() && node.op == Op::axis; ++k)
      own.axes |= std::uint64_t{space.axes[k].slot == node.slot ? 1U : 0U} << k;
    for (const Scalar operand : node.inputs()) {
      if (!operand.on_state()) continue;
      own.axes |= prints[order[operand.node]].axes;
      own.costly = own.costly || prints[order[operand.node]].costly;
    }
    if (is_part(node, own)) continue;
    for (const Scalar operand : node.inputs()) {
      if (operand.on_state()) prints[order[operand.node]].read_by_whole = true;
    }
  }

  double room = entries / 4;
  return arena.rewrite(formula, [&](const Node& node, std::span<const Scalar> operands) {
    const Scalar same = arena.remake(node, operands);
    if (node.depends != kState) return same;
    const Footprint& print = prints[order[&node]];
    if (!print.costly || !print.read_by_whole || !is_part(node, print)) return same;
    const Space own = space_over(print.axes, space);
    room -= own.entries();
    if (room < 0) return same;
    Numbers numbers = evaluate_all(same, own, context);
    // Each entry that read a number with a rest would be done again alone.
    if (!numbers.rests.empty()) return same;
    Scalar index = arena.leaf(Op::axis, own.axes[0].slot);
    for (const Space::Axis& axis : std::span(own.axes).subspan(1)) {
      index = arena.make(Op::step,
                         {index, arena.leaf(Op::axis, axis.slot), static_cast<double>(axis.size)});
    }
    return arena.gather(std::move(numbers), index);
  });
}

}  // namespace sepset::semantics
