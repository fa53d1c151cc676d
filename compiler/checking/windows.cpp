#include "compiler/checking/windows.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "compiler/checking/reach.hpp"

namespace sepset::semantics {
namespace {

constexpr std::size_t kShortestWindow = 5;
constexpr std::size_t kMostPositions = 3;  // variables that each step reads besides its element

bool is_pick(const Node* node) {
  const std::span<const Scalar> in = node->operands;
  return node->op == Op::choose && in[0].on_state() &&
         std::ranges::all_of(in.subspan(1), &Scalar::on_state);
}

// The parts of a window, by the variable that each reads.
class WindowParts {
 public:
  WindowParts(Specializer& s, Op op, double neutral)
      : s_(s), op_(op), neutral_(neutral), hole_(s.arena()->leaf(Op::axis, UINT32_MAX)) {}

  // False if the operand is no function of one picked variable and the position.
  bool add(Scalar operand) {
    const Order order(operand, kState);
    const auto last = std::find_if(order.nodes.rbegin(), order.nodes.rend(), is_pick);
    if (last == order.nodes.rend()) return false;
    const Scalar around = replaced(operand, *last, hole_);
    return note_positions(around) && add_options(Scalar(*last), 1.0, around);
  }

  [[nodiscard]] const auto& parts() const { return parts_; }

 private:
  Scalar replaced(Scalar formula, const Node* old, Scalar with) {
    return s_.arena()->rewrite(formula, [&](const Node& node, std::span<const Scalar> in) {
      return &node == old ? with : s_.arena()->remake(node, in);
    });
  }

  bool note_positions(Scalar formula) {
    for (const Node* leaf : leaves_of(formula, Op::variable)) positions_.insert(leaf);
    return positions_.size() <= kMostPositions;
  }

  bool add_options(Scalar picked, Scalar guard, Scalar around) {
    if (!is_pick(picked.node)) {
      const std::vector<const Node*> read = leaves_of(picked, Op::variable);
      if (read.size() != 1) return false;
      s_.session.charge(4, span_of(*read[0]));
      const Scalar part =
          s_.arena()->make(Op::select, {guard, replaced(around, hole_.node, picked), neutral_});
      const auto [at, fresh] = places_.try_emplace(read[0], parts_.size());
      if (fresh) {
        parts_.push_back(part);
      } else {
        parts_[at->second] = s_.arena()->make(op_, {parts_[at->second], part});
      }
      return true;
    }
    const std::span<const Scalar> in = picked.node->operands;
    if (!note_positions(in[0])) return false;
    for (std::size_t k = 1; k < in.size(); ++k) {
      const Scalar here = s_.make(Op::equal, {in[0], static_cast<double>(k - 1)});
      if (!add_options(in[k], s_.make(Op::all, {guard, here}), around)) return false;
    }
    return true;
  }

  Specializer& s_;
  Op op_;
  double neutral_;
  Scalar hole_;  // where the picked variable goes
  std::unordered_set<const Node*> positions_;
  std::unordered_map<const Node*, std::size_t> places_;
  std::vector<Scalar> parts_;
};

}  // namespace

bool picks_variable(Scalar formula) {
  return formula.on_state() && std::ranges::any_of(Order(formula, kState).nodes, is_pick);
}

std::optional<Scalar> fold_window(Specializer& s, Op op, std::span<const Scalar> operands,
                                  bool bounded) {
  if (operands.size() < kShortestWindow) return std::nullopt;
  Interval partial{0, 0};  // sums of any of the operands
  Interval each{kInfinity, -kInfinity};
  for (const Scalar operand : operands) {
    const Interval own = reach_of(s.session, s.frame()->space, operand);
    if (!own.whole || !std::isfinite(own.high - own.low)) return std::nullopt;
    partial = {partial.low + std::min(own.low, 0.0), partial.high + std::max(own.high, 0.0)};
    each = {std::min(each.low, own.low), std::max(each.high, own.high)};
  }
  WindowParts window(s, op, op == Op::add ? 0 : op == Op::minimum ? each.high : each.low);
  if (!std::ranges::all_of(operands, [&](Scalar operand) { return window.add(operand); }) ||
      window.parts().size() <= operands.size()) {
    return std::nullopt;
  }
  Scalar result = window.parts().front();
  for (const Scalar part : std::span(window.parts()).subspan(1)) {
    result = s.make(op, {result, part});
    if (op != Op::add || !bounded) continue;
    if (partial.low < 0) result = s.make(Op::maximum, {result, partial.low});
    if (partial.high > 0) result = s.make(Op::minimum, {result, partial.high});
  }
  return result;
}

}  // namespace sepset::semantics
