#include "compiler/lowering/branches.hpp"

#include <algorithm>
#include <cmath>

#include "compiler/evaluation/intervals.hpp"

namespace sepset::semantics {
namespace {

bool is_choice(const Node& node) { return node.op == Op::select || node.op == Op::choose; }

std::size_t depth_of(const Order& order) {
  std::vector<std::size_t> depths;
  for (const Node* node : order.nodes) {
    std::size_t deepest = 0;
    for (const Scalar operand : node->inputs()) {
      if (operand.on_state()) deepest = std::max(deepest, depths[order[operand.node]]);
    }
    depths.push_back(deepest + 1);
  }
  return depths.empty() ? 0 : depths.back();
}

// What a split is on.
struct Selector {
  Scalar formula;
  std::size_t values = 2;  // from 0 on
  bool truth = false;      // 1 stands for anything but 0
};

class Brancher {
 public:
  Brancher(Arena& arena, const Branching& branching, std::size_t nodes)
      : arena_(arena), branching_(branching), steps_(20'000 + 50 * static_cast<double>(nodes)) {}

  // Appends the best branches, and returns their cost.
  double split(const Branch& whole, std::vector<Branch>& found) {
    const double cost = branching_.cost(whole);
    steps_ -= static_cast<double>(whole.conditions.size());
    const std::size_t before = found.size();
    if (const std::optional<Selector> selector =
            steps_ > 0 ? selector_in(whole.value) : std::nullopt) {
      double sum = 0;
      for (std::size_t k = 0; k < selector->values && sum <= cost; ++k) {
        replaced_.clear();
        Branch branch{whole.conditions, assuming(whole.value, *selector, k)};
        branch.conditions.push_back(
            selector->truth && k == 1
                ? selector->formula
                : arena_.make(Op::equal, {selector->formula, static_cast<double>(k)}));
        sum += split(branch, found);
      }
      if (sum < (whole.conditions.empty() ? cost / 2 : cost)) return sum;
    }
    found.resize(before);
    found.push_back(whole);
    return cost;
  }

 private:
  // What lies under a node. The axes are a set of slots modulo 63, and then the child.
  struct Below {
    std::uint64_t axes = 0;
    const Node* threshold = nullptr;
  };
  static constexpr std::uint64_t kChildBit = std::uint64_t{1} << 63;

  [[nodiscard]] State size_of(const Node& axis) const {
    return std::ranges::lower_bound(branching_.axes, axis.slot, {}, &Space::Axis::slot)->size;
  }

  // The outermost one.
  std::optional<Selector> selector_in(Scalar formula) {
    const Order order(formula, kState);
    steps_ -= static_cast<double>(order.nodes.size());
    std::vector<Below> found;
    const auto below = [&](Scalar s) { return s.on_state() ? found[order[s.node]] : Below(); };
    for (const Node* node : order.nodes) {
      Below own;
      if (node->op == Op::axis && node->slot == branching_.child) {
        own.axes = kChildBit;
      } else if (node->op == Op::axis && size_of(*node) > 0) {
        own.axes = std::uint64_t{1} << node->slot % 63;
      }
      for (const Scalar operand : node->inputs()) {
        own.axes |= below(operand).axes;
        if (own.threshold == nullptr) own.threshold = below(operand).threshold;
      }
      if (branching_.thresholds && is_threshold(Scalar(node)) && own.axes < kChildBit)
        own.threshold = node;
      found.push_back(own);
    }
    for (std::size_t k = order.nodes.size(); k-- > 0;) {
      const Node& node = *order.nodes[k];
      if (!is_choice(node)) continue;
      const Below tested = below(node.operands[0]);
      if (tested.threshold != nullptr) return Selector{Scalar(tested.threshold), 2, true};
      if (tested.axes == 0 || tested.axes >= kChildBit || on_parameter(node.operands[0])) continue;
      const std::span<const Scalar> options = node.operands.subspan(1);
      std::uint64_t all = 0;
      for (const Scalar option : options) all |= below(option).axes;
      if (std::ranges::none_of(options, [&](Scalar s) { return below(s).axes == all; }))
        return selector_of(node);
    }
    const Node* threshold = below(formula).threshold;
    return threshold != nullptr ? std::optional(Selector{Scalar(threshold), 2, true})
                                : std::nullopt;
  }

  // A variable itself, where it can be: that settles its other uses too, as in mu[z] and s[z].
  [[nodiscard]] Selector selector_of(const Node& choice) const {
    const Scalar tested = choice.operands[0];
    const std::size_t options = choice.operands.size() - 1;
    if (const std::vector<const Node*> axes = leaves_of(tested, Op::axis);
        tested.depends() == kState && axes.size() == 1) {
      const auto size = static_cast<std::size_t>(size_of(*axes[0]));
      if (size <= options + 1) return {Scalar(axes[0]), size};
    }
    return {tested, options, choice.op == Op::select};
  }

  // Whether it is the number that a variable stands for, and finite.
  [[nodiscard]] bool is_plain_number(Scalar s) const {
    const Scalar state = s.is(Op::number) || (s.is(Op::add) && s.node->operands[1].constant())
                             ? s.node->operands[0]
                             : s;
    if (!state.is(Op::axis) || size_of(*state.node) == 0) return false;
    const Interval range =
        Intervals(s, [&](const Node& axis) { return Interval::of_states(size_of(axis)); })(s);
    return std::isfinite(range.high - range.low);
  }

  // Never looks at an option that is not chosen: an index may have thousands.
  Scalar assuming(Scalar s, const Selector& selector, std::size_t value) {
    if (!s.on_state()) return s;
    if (s == selector.formula && (!selector.truth || value == 0 || is_threshold(s)))
      return static_cast<double>(value);
    const Node& node = *s.node;
    if (const auto known = replaced_.find(&node); known != replaced_.end()) return known->second;
    std::vector<Scalar> in;
    for (const Scalar operand : node.inputs()) {
      const bool tests = is_choice(node) && in.empty();
      const bool settled = tests && node.op == Op::select && operand == selector.formula;
      in.push_back(settled ? static_cast<double>(value) : assuming(operand, selector, value));
      if (!tests || !in[0].constant()) continue;
      const std::size_t option = node.op == Op::select ? (in[0].value != 0 ? 1 : 2)
                                                       : static_cast<std::size_t>(in[0].value) + 1;
      const Scalar chosen = assuming(node.operands[option], selector, value);
      return replaced_[&node] = chosen;
    }
    const bool vanishes = node.op == Op::multiply && ((in[0].is(0.0) && is_plain_number(in[1])) ||
                                                      (in[1].is(0.0) && is_plain_number(in[0])));
    return replaced_[&node] = vanishes ? 0.0 : arena_.remake(node, in);
  }

  Arena& arena_;
  const Branching& branching_;
  double steps_;  // that are left: independent choices multiply
  std::unordered_map<const Node*, Scalar> replaced_;
};

}  // namespace

Scalar Branch::guard(Arena& arena) const {
  Scalar all = 1.0;
  for (const Scalar condition : conditions) all = arena.make(Op::all, {all, condition});
  return all;
}

bool is_threshold(Scalar formula) {
  if (!formula.is(Op::less) && !formula.is(Op::less_equal)) return false;
  const std::uint8_t a = formula.node->operands[0].depends();
  const std::uint8_t b = formula.node->operands[1].depends();
  return (a == kInstance && b == kState) || (a == kState && b == kInstance);
}

std::vector<Branch> branches_of(Arena& arena, Scalar formula, const Branching& branching) {
  constexpr std::size_t kDeepest = 400;  // the search recurses
  const Order order(formula, kState);
  if (depth_of(order) > kDeepest) return {{{}, formula}};
  std::vector<Branch> found;
  Brancher(arena, branching, order.nodes.size()).split({{}, formula}, found);
  return found;
}

}  // namespace sepset::semantics
