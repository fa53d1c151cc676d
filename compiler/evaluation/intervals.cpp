#include "compiler/evaluation/intervals.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/formula/operations.hpp"

namespace sepset::semantics {
namespace {

constexpr std::size_t kLongestArray = 256;  // that is worth reading for each node
constexpr Interval kEmpty{kInfinity, -kInfinity, true};

Interval point(double value) { return {value, value, value == std::floor(value)}; }

Interval hull(Interval a, Interval b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), a.whole && b.whole};
}

// Leaves no end from which a sum could make inf - inf.
Interval loosened(Interval a) {
  if (std::isnan(a.low) || a.low == kInfinity) a.low = -kInfinity;
  if (std::isnan(a.high) || a.high == -kInfinity) a.high = kInfinity;
  return a;
}

Interval product(Interval a, Interval b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high, a.whole && b.whole};
}

// For an operation that is monotone in each operand over these intervals.
Interval at_corners(const Node& node, Interval a, Interval b) {
  Interval all = kEmpty;
  for (const double x : {a.low, a.high}) {
    for (const double y : {b.low, b.high}) {
      const double value = formula::apply(node, {x}, {y}, {}).value;
      if (std::isnan(value)) return {};
      all = hull(all, {value, value});
    }
  }
  return all;
}

Interval enclose_power(const Node& node, Interval a, Interval b) {
  if (a.low >= 0) return at_corners(node, a, b);
  if (b.low != b.high || b.low <= 0) return {};
  const Interval above = at_corners(node, {0, std::max(a.high, 0.0)}, b);
  return b.whole ? hull(above, at_corners(node, a, b)) : above;
}

Interval numbers_of(const Domain& domain) {
  Interval all = kEmpty;
  for (State state = 0; state < domain.size(); ++state)
    all = hull(all, point(domain.number(state)));
  return all;
}

}  // namespace

Interval Interval::of(std::span<const double> values) {
  Interval all = kEmpty;
  for (const double value : values) {
    if (!std::isnan(value)) all = hull(all, point(value));
  }
  return loosened(all);
}

bool Interval::within(const Domain& domain) const {
  if (!whole || domain.kind() == Domain::Kind::named || high - low >= domain.size()) return false;
  for (State k = 0; k <= static_cast<State>(high - low); ++k) {
    if (!domain.find_number(low + k)) return false;
  }
  return true;
}

Intervals::Intervals(Scalar formula, FunctionRef<Interval(const Node&)> given) {
  const auto ask = [&](Scalar scalar) {
    if (scalar.constant() || scalar.on_state() || known_.contains(scalar.node)) return;
    known_[scalar.node] = given(*scalar.node);
  };
  ask(formula);
  const Order order(formula, kState);
  known_.reserve(order.nodes.size());
  for (const Node* node : order.nodes) {
    for (const Scalar operand : node->inputs()) ask(operand);
    const Interval interval = node->inputs().empty() ? given(*node) : loosened(enclose(*node));
    known_[node] = interval;
  }
}

Interval Intervals::operator()(Scalar scalar) const {
  return scalar.constant() ? loosened(point(scalar.value)) : known_.at(scalar.node);
}

Interval Intervals::enclose(const Node& node) const {
  const std::span<const Scalar> in = node.operands;
  const Interval a = (*this)(in[0]);
  const Interval b = in.size() > 1 ? (*this)(in[1]) : a;
  const bool whole = a.whole && b.whole;
  switch (node.op) {
    case Op::negate:
      return {-a.high, -a.low, whole};
    case Op::abs:
      return {0, std::max(-a.low, a.high), whole};
    case Op::sqrt:
    case Op::log:
      return at_corners(node, {std::max(a.low, 0.0), a.high}, point(0));
    case Op::floor:
    case Op::ceil:
    case Op::round:
    case Op::exp:
    case Op::log1p:
    case Op::expm1:
    case Op::tanh:
    case Op::sigmoid:
    case Op::softplus:
    case Op::erf:
    case Op::normal_cdf:
      return at_corners(node, a, point(0));
    case Op::sin:
    case Op::cos:
      return {-1, 1};
    case Op::divide:
      return b.low > 0 || b.high < 0 ? at_corners(node, a, b) : Interval();
    case Op::power:
      return enclose_power(node, a, b);
    case Op::gather:
      return node.array().values.size() <= kLongestArray ? Interval::of(node.array().values)
                                                         : Interval();
    case Op::number:
      return numbers_of(detail_of<Domain>(node));
    case Op::add:
      return {a.low + b.low, a.high + b.high, whole};
    case Op::subtract:
      return {a.low - b.high, a.high - b.low, whole};
    case Op::multiply: {
      Interval result = product(a, b);
      if (in[0] == in[1]) result.low = std::max(result.low, 0.0);
      return result;
    }
    case Op::minimum:
      return {std::min(a.low, b.low), std::min(a.high, b.high), whole};
    case Op::maximum:
      return {std::max(a.low, b.low), std::max(a.high, b.high), whole};
    case Op::equal:
    case Op::not_equal:
    case Op::less:
    case Op::less_equal:
      return Interval::of_states(2);
    case Op::all:
    case Op::any:
      return hull(Interval::of_states(2), b);
    case Op::check:
      return a;
    case Op::select:
    case Op::choose: {
      Interval all = kEmpty;
      for (const Scalar option : in.subspan(1)) all = hull(all, (*this)(option));
      return all;
    }
    default:
      return {};
  }
}

}  // namespace sepset::semantics
