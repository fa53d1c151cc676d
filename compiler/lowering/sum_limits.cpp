#include "compiler/lowering/sum_limits.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "compiler/evaluation/intervals.hpp"

namespace sepset::semantics {
namespace {

constexpr double kLargestCount = 0x1p52;  // that still differs from its neighbours

bool is_comparison(Op op) { return op >= Op::equal && op <= Op::less_equal; }

// A limit on the other side of the sum's own values would move it out of its interval.
SumLimit ceiling(double by, Interval sum) {
  return {Op::minimum, std::max(std::ceil(by), sum.low)};
}
SumLimit base(double by, Interval sum) { return {Op::maximum, std::min(std::floor(by), sum.high)}; }

// Cuts off the longer side. With both cut, no two links of the chain would have the same table.
SumLimit limit_for_comparison(double with, Interval sum) {
  return sum.high - with < with - sum.low ? base(std::ceil(with) - 1, sum)
                                          : ceiling(std::floor(with) + 1, sum);
}

// The limit on `sum`, given that on sum + rest.
SumLimit limit_for_addend(SumLimit outer, Interval sum, Interval rest) {
  if (outer.op == Op::minimum) return ceiling(outer.by - rest.low, sum);
  if (outer.op == Op::maximum) return base(outer.by - rest.high, sum);
  return outer;
}

}  // namespace

SumLimits find_sum_limits(Scalar formula, std::span<const State> sizes) {
  const Order order(formula, kState);
  const std::vector<std::uint32_t> uses = order.uses();
  const Intervals interval(formula, [&](const Node& leaf) {
    return leaf.op == Op::axis ? Interval::of_states(sizes[leaf.slot]) : Interval();
  });
  const auto is_private = [&](Scalar s, Op op) {
    return s.is(op) && s.on_state() && uses[order[s.node]] == 1;
  };

  const auto is_sum = [&](Scalar s) {
    return is_private(s, Op::add) || is_private(s, Op::subtract);
  };

  SumLimits limits;
  // An observed `total := sum`. Where the sum may leave the domain, that has to be found.
  const auto limit_definition = [&](const Node& locate, double state) {
    const Scalar sum = locate.operands[0];
    const Domain& domain = detail_of<Domain>(locate);
    if (!is_sum(sum) || !interval(sum).within(domain)) return;
    if (state < 0 || state >= domain.size() || state != std::floor(state)) return;
    limits[sum.node] =
        limit_for_comparison(domain.number(static_cast<State>(state)), interval(sum));
  };
  for (const Node* at : std::views::reverse(order.nodes)) {
    const Node& node = *at;
    const std::span<const Scalar> in = node.inputs();
    for (std::size_t k = 0; k < in.size() && in.size() == 2; ++k) {
      const Scalar other = in[1 - k];
      const bool fixed = other.constant() && std::abs(other.value) < kLargestCount;
      if (node.op == Op::equal && fixed && is_private(in[k], Op::locate))
        limit_definition(*in[k].node, other.value);
      if (!is_sum(in[k]) || node.op == Op::subtract) continue;
      if (const auto outer = limits.find(&node); outer != limits.end()) {
        limits.emplace(in[k].node,
                       limit_for_addend(outer->second, interval(in[k]), interval(other)));
      } else if (is_comparison(node.op) && fixed) {
        limits[in[k].node] = limit_for_comparison(other.value, interval(in[k]));
      } else if (node.op == Op::minimum && fixed) {
        limits[in[k].node] = ceiling(other.value, interval(in[k]));
      } else if (node.op == Op::maximum && fixed) {
        limits[in[k].node] = base(other.value, interval(in[k]));
      } else if (node.op == Op::modulo && fixed && other.value >= 1 && k == 0) {
        limits[in[k].node] = {Op::modulo, other.value};
      }
    }
  }
  return limits;
}

}  // namespace sepset::semantics
