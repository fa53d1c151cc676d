#include "runtime/engines/mcmc/conditionals/walls.hpp"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "runtime/density/calculus.hpp"
#include "runtime/formula/symbol.hpp"

namespace sepset::continuous {
namespace {

using formula::Node, formula::Op, formula::Symbol;

bool reads_numbers(Scalar x) { return (x.depends() & formula::kParameter) != 0; }

bool is_forbidden(Scalar energy) {
  return energy.is(kInfinity) || (energy.is(Op::add) && energy.node->operands[1].is(kInfinity));
}

// The conditions that have to hold, or to fail, for the energy to be finite.
std::vector<std::pair<Scalar, bool>> demands_of(Scalar energy) {
  std::vector<std::pair<Scalar, bool>> demands;
  std::unordered_set<const Node*> seen;
  for (std::vector<Scalar> parts{energy}; !parts.empty();) {
    const Scalar part = parts.back();
    parts.pop_back();
    if (!reads_numbers(part) || !seen.insert(part.node).second) continue;
    const std::span<const Scalar> in = part.node->operands;
    if (part.is(Op::add)) parts.insert(parts.end(), in.begin(), in.end());
    if (part.is(Op::check) || part.is(Op::subtract)) parts.push_back(in[0]);
    if (!part.is(Op::select) || is_forbidden(in[1]) == is_forbidden(in[2])) continue;
    demands.emplace_back(in[0], is_forbidden(in[2]));
    parts.push_back(in[is_forbidden(in[2]) ? 1 : 2]);
  }
  return demands;
}

bool is_truth(Scalar x) {
  return !x.constant() && x.node->op >= Op::equal && x.node->op <= Op::any;
}

}  // namespace

std::vector<Scalar> margins_of(formula::Builder& builder, Scalar energy) {
  std::vector<Scalar> margins;
  std::set<std::pair<const Node*, bool>> seen;
  for (auto demands = demands_of(energy); !demands.empty();) {
    const auto [condition, holds] = demands.back();
    demands.pop_back();
    if (!reads_numbers(condition) || !seen.emplace(condition.node, holds).second) continue;
    const std::span<const Scalar> in = condition.node->operands;
    const bool of_truths =
        std::ranges::all_of(in, [](Scalar x) { return x.constant() || is_truth(x); });
    if (condition.is(holds ? Op::all : Op::any) ||
        (of_truths && condition.is(holds ? Op::minimum : Op::maximum))) {
      for (const Scalar part : in) demands.emplace_back(part, holds);
    } else if (of_truths && condition.is(Op::equal) && in[1].is(0.0)) {
      demands.emplace_back(in[0], !holds);
    } else if (of_truths && condition.is(Op::subtract) && in[0].is(1.0)) {
      demands.emplace_back(in[1], !holds);
    } else if (condition.is(Op::less) || condition.is(Op::less_equal)) {
      const Symbol low(builder, without_checks(builder, in[holds ? 0 : 1]));
      const Symbol high(builder, without_checks(builder, in[holds ? 1 : 0]));
      const Symbol inner = low.value.is(Op::abs) ? low.with(low.value.node->operands[0]) : low;
      margins.push_back((high - inner).value);
      if (low.value.is(Op::abs)) margins.push_back((high + inner).value);
    }
  }
  return margins;
}

bool is_out_of_bounds(const Terms& terms, std::size_t row, const double* point) {
  formula::Builder builder;
  if (terms.children > 0) return false;
  const formula::Space space = terms.space();
  return std::ranges::any_of(margins_of(builder, terms.formula), [&](Scalar margin) {
    const Scalar value =
        builder.rewrite(margin, [&](const Node& node, std::span<const Scalar> in) -> Scalar {
          if (node.op == Op::input) return space.leaf_at(node, row, 0);
          return is_leaf(node) ? point[terms.scope[node.slot][row]] : builder.remake(node, in);
        });
    return value.constant() && value.value < 0;
  });
}

std::vector<std::uint32_t> columns_with_jumps(Scalar energy) {
  if (!reads_numbers(energy)) return {};
  const formula::Order order(energy, formula::kParameter);
  enum Reach : std::uint8_t { unread, smoothly, abruptly };
  std::vector<Reach> reaches(order.nodes.size(), unread);
  reaches.back() = smoothly;
  std::vector<std::uint32_t> columns;
  for (std::size_t i = reaches.size(); i-- > 0;) {
    const Node& node = *order.nodes[i];
    if (reaches[i] == abruptly && is_leaf(node)) columns.push_back(node.slot);
    if (reaches[i] == unread || is_leaf(node)) continue;
    const std::span<const Scalar> in = node.operands;
    const bool jumps = (node.op >= Op::floor && node.op <= Op::round) || node.op == Op::modulo ||
                       (node.op >= Op::equal && node.op <= Op::less_equal);
    const bool wall = node.op == Op::select && (is_forbidden(in[1]) || is_forbidden(in[2]));
    for (std::size_t k = wall ? 1 : 0; k < (node.op == Op::check ? 1 : in.size()); ++k) {
      if (!reads_numbers(in[k])) continue;
      Reach& reach = reaches[order[in[k].node]];
      reach = std::max({reach, reaches[i], jumps ? abruptly : smoothly});
    }
  }
  return columns;
}

std::optional<Line> as_line(formula::Builder& builder, Scalar formula, std::uint32_t column) {
  const auto has_column = [column](const std::vector<std::uint32_t>& columns) {
    return std::ranges::count(columns, column) > 0;
  };
  const std::vector<Slope> slopes = slopes_of(builder, formula);
  const auto slope = std::ranges::find(slopes, column, &Slope::column);
  if (slope == slopes.end() || has_column(columns_read(slope->value)) ||
      has_column(columns_with_jumps(formula))) {
    return std::nullopt;
  }
  const Symbol at_zero(
      builder, builder.rewrite(formula, [&](const Node& node, std::span<const Scalar> in) {
        return is_leaf(node) && node.slot == column ? 0.0 : builder.remake(node, in);
      }));
  return Line{slope->value, (-at_zero / at_zero.with(slope->value)).value};
}

Scalar without_checks(formula::Builder& builder, Scalar formula) {
  return builder.rewrite(formula, [&](const Node& node, std::span<const Scalar> in) {
    return node.op == Op::check ? in[0] : builder.remake(node, in);
  });
}

std::vector<std::uint32_t> columns_read(Scalar formula) {
  std::set<std::uint32_t> columns;
  for (const Node* node : formula::Order(formula).nodes) {
    if (is_leaf(*node)) columns.insert(node->slot);
  }
  return {columns.begin(), columns.end()};
}

}  // namespace sepset::continuous
