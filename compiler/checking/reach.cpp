#include "compiler/checking/reach.hpp"

#include <algorithm>
#include <cmath>

#include "compiler/evaluation/tabulate.hpp"

namespace sepset::semantics {
namespace {

bool has_nan(std::span<const double> values) {
  return std::ranges::any_of(values, [](double value) { return std::isnan(value); });
}

Interval reach_of_parameter(const learning::ParameterBlock& block) {
  if (block.holds_chances()) return {0, 1};
  return {.low = block.space == learning::ParameterBlock::Space::positive ? 0 : -kInfinity};
}

Interval reach_of_variable(const Domain& domain) {
  if (domain.finite()) return Interval::of_states(domain.size());
  if (domain.kind() == Domain::Kind::integer) return {.whole = true};
  return {domain.low(), domain.high()};
}

}  // namespace

Interval reach_of(const Session& session, const Space& instances, Scalar formula) {
  // A parameter, and an element that a state picks, each become a leaf with known bounds.
  Arena arena;
  std::vector<Interval> bounds;
  std::unordered_map<const void*, Interval> of_arrays;
  const auto leaf_within = [&](Interval interval) {
    bounds.push_back(interval);
    return arena.leaf(Op::axis, bounds.size() - 1);
  };
  const Scalar plain = arena.rewrite(formula, [&](const Node& node, std::span<const Scalar> in) {
    if (node.op == Op::axis) return leaf_within({});
    if (node.op == Op::parameter)
      return leaf_within(reach_of_parameter(session.model().parameters[node.slot].block));
    if (node.op != Op::gather || !in[0].on_state()) return arena.remake(node, in);
    const auto [known, fresh] = of_arrays.try_emplace(node.detail);
    if (fresh) known->second = Interval::of(node.array().values);
    return leaf_within(known->second);
  });
  return Intervals(plain, [&](const Node& node) {
    if (node.op == Op::axis) return bounds[node.slot];
    if (node.op == Op::variable || node.op == Op::child)
      return reach_of_variable(session.model().variables[node.slot].domain);
    return Interval::of(evaluate_all(Scalar(&node), instances, session.context()).values);
  })(plain);
}

bool may_fail(const Session& session, const Space& instances, Scalar formula) {
  const auto reach = [&](Scalar part) { return reach_of(session, instances, part); };
  const auto is_unsafe_data = [&](Scalar part) {
    if (part.constant()) return std::isinf(part.value);
    if (part.on_state()) return false;
    return on_parameter(part) ||
           !std::ranges::all_of(evaluate_all(part, instances, session.context()).values,
                                [](double value) { return std::isfinite(value); });
  };
  const auto is_unsafe = [&](const Node* node) {
    const std::span<const Scalar> in = node->inputs();
    if (std::ranges::any_of(in, is_unsafe_data)) return true;
    switch (node->op) {
      case Op::gather:
        return has_nan(node->array().values);
      case Op::step: {
        const Interval index = reach(in[1]);
        return !index.whole || index.low < 0 || index.high >= in[2].value;
      }
      case Op::modulo:
      case Op::divide:
        return !in[1].constant() || in[1].is(0.0);
      default: {
        constexpr Op kTotal[] = {
            Op::variable, Op::axis,   Op::negate,    Op::abs,      Op::floor,      Op::ceil,
            Op::round,    Op::number, Op::add,       Op::subtract, Op::multiply,   Op::minimum,
            Op::maximum,  Op::equal,  Op::not_equal, Op::less,     Op::less_equal, Op::all,
            Op::any,      Op::select, Op::choose};
        return std::ranges::count(kTotal, node->op) == 0;
      }
    }
  };
  return is_unsafe_data(formula) || std::ranges::any_of(Order(formula, kState).nodes, is_unsafe);
}

}  // namespace sepset::semantics
