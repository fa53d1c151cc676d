#include "runtime/formula/bounds.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/formula/operations.hpp"

namespace sepset::formula {
namespace {

constexpr Bounds kNonnegative{.low = 0};
constexpr Bounds kNowhere{Bounds().high, Bounds().low};

Bounds hull(Bounds a, Bounds b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Bounds truth_if(bool certain) { return {certain ? 1.0 : 0.0, 1}; }

}  // namespace

Enclosure::Enclosure(Scalar formula, KnownBounds known) : order_(formula) {
  bounds_.reserve(order_.nodes.size());
  std::unordered_map<const void*, Bounds> arrays;  // each is read once
  for (const Node* node : order_.nodes) {
    const auto array = node->op == Op::gather ? arrays.find(node->detail) : arrays.end();
    Bounds bounds = array != arrays.end()                                 ? array->second
                    : node->op == Op::failure                             ? Bounds()
                    : node->op == Op::parameter || node->inputs().empty() ? known(*node)
                                                                          : enclose(*node);
    if (node->op == Op::gather) arrays.emplace(node->detail, bounds);
    if (std::isnan(bounds.low)) bounds.low = Bounds().low;
    if (std::isnan(bounds.high)) bounds.high = Bounds().high;
    bounds_.push_back(bounds);
  }
}

Bounds Enclosure::operator()(Scalar scalar) const {
  if (!scalar.constant()) return bounds_[order_[scalar.node]];
  return hull({scalar.value, scalar.value},
              {scalar.precise().clamped(), scalar.precise().clamped()});
}

Bounds Enclosure::enclose(const Node& node) const {
  constexpr std::size_t kLargestArray = 1U << 18;  // that is worth reading for its bounds
  const std::span<const Scalar> in = node.operands;
  const Bounds a = (*this)(in[0]);
  const Bounds b = in.size() > 1 ? (*this)(in[1]) : a;
  const bool nonnegative = a.low >= 0 && b.low >= 0;
  const auto at = [&](double x) { return operation_of(node.op).rough({node, x, 0, 0}); };
  Bounds all = kNowhere;
  switch (node.op) {
    case Op::negate:
      return {-a.high, -a.low};
    case Op::abs:
      return kNonnegative;
    case Op::sqrt:
      return {at(std::max(a.low, 0.0)), at(a.high)};
    case Op::exp:
    case Op::expm1:
    case Op::log:
    case Op::log1p:
    case Op::tanh:
    case Op::erf:
    case Op::sigmoid:
    case Op::softplus:
    case Op::normal_cdf:
      return {at(a.low), at(a.high)};
    case Op::gather:
      if (node.array().values.size() > kLargestArray) return {};
      for (std::size_t k = 0; k < node.array().values.size(); ++k) {
        if (!std::isnan(node.array().values[k])) all = hull(all, (*this)(node.array()[k]));
      }
      return all.low <= all.high ? all : Bounds();
    case Op::add:
    case Op::noisy_add:
      return {a.low + b.low, a.high + b.high};
    case Op::subtract:
      return {a.low - b.high, a.high - b.low};
    case Op::multiply:
      if (nonnegative) return {a.low * b.low, a.high * b.high};
      return in[0] == in[1] ? kNonnegative : Bounds();
    case Op::divide:
      return a.low >= 0 && b.low > 0 ? Bounds{a.low / b.high, a.high / b.low}
             : nonnegative           ? kNonnegative
                                     : Bounds();
    case Op::power:
      return a.low < 0 ? Bounds() : a.high <= 1 && b.low >= 0 ? Bounds{0, 1} : kNonnegative;
    case Op::minimum:
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::maximum:
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::equal:
    case Op::not_equal:
      return truth_if(false);
    case Op::less:
      return truth_if(a.high < b.low);
    case Op::less_equal:
      return truth_if(a.high <= b.low);
    case Op::all:
      return a.low > 0 ? b : hull({0, 0}, b);
    case Op::check:
    case Op::held:
    case Op::rough:
      return a;
    case Op::select:
    case Op::choose:
      for (const Scalar option : in.subspan(1)) all = hull(all, (*this)(option));
      return all;
    default:
      return {};
  }
}

Scalar without_idle_checks(Builder& builder, Scalar formula, KnownBounds known) {
  const Enclosure bounds(formula, known);
  return builder.rewrite(formula, [&](const Node& node, std::span<const Scalar> in) {
    if (node.op == Op::check && bounds(node.operands[1]).low > 0) return in[0];
    if ((node.op == Op::minimum || node.op == Op::maximum) && in[1].constant()) {
      const Bounds a = bounds(node.operands[0]);
      if (node.op == Op::minimum ? a.high <= in[1].value : a.low >= in[1].value) return in[0];
    }
    return builder.remake(node, in);
  });
}

}  // namespace sepset::formula
