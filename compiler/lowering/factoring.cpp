#include "compiler/lowering/factoring.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace sepset::semantics {
namespace {

// For each node, whether it is sure to have a value in every state.
std::vector<bool> never_failing(const Order& order) {
  std::vector<bool> safe;
  const auto is_safe = [&](Scalar s) {
    return s.constant() ? std::isfinite(s.value) : bool{safe[order[s.node]]};
  };
  for (const Node* node : order.nodes) {
    const Op op = node->op;
    const bool total = op == Op::input || op == Op::variable || op == Op::number ||
                       op == Op::negate || op == Op::abs || op == Op::add || op == Op::subtract ||
                       (op >= Op::minimum && op <= Op::any);
    safe.push_back(total && std::ranges::all_of(node->inputs(), is_safe));
  }
  return safe;
}

// A node that is used twice stays whole: written out, a formula may be exponentially larger. So
// does `a and b`, if `a` may be guarding `b` from an error.
std::vector<Scalar> conjuncts_of(Scalar condition) {
  const Order order(condition);
  const std::vector<std::uint32_t> uses = order.uses();
  const std::vector<bool> safe = never_failing(order);
  const auto is_conjunction = [&](Scalar s) {
    if (!s.is(Op::all)) return s.is(Op::minimum);
    const Scalar second = s.node->operands[1];
    return !second.constant() && safe[order[second.node]];
  };
  std::vector<Scalar> conjuncts;
  for (std::vector<Scalar> pending{condition}; !pending.empty();) {
    const Scalar next = pending.back();
    pending.pop_back();
    if (is_conjunction(next) && next.on_state() && uses[order[next.node]] <= 1) {
      pending.insert(pending.end(), next.node->operands.rbegin(), next.node->operands.rend());
    } else {
      conjuncts.push_back(next);
    }
  }
  return conjuncts;
}

// `a op b` for two products that agree in one of their factors. A product that is 0 agrees with
// any.
std::optional<Product> join(Product a, Product b, bool same_table, bool same_multiplier,
                            FunctionRef<Scalar(Scalar, Scalar)> op) {
  if (same_table && (a.table == b.table || a.multiplier.is(0.0) || b.multiplier.is(0.0))) {
    return Product{op(a.multiplier, b.multiplier), a.multiplier.is(0.0) ? b.table : a.table};
  }
  if (!same_multiplier) return std::nullopt;
  if (a.multiplier.is(0.0)) a = {b.multiplier, 0.0};
  if (b.multiplier.is(0.0)) b = {a.multiplier, 0.0};
  if (a.multiplier != b.multiplier) return std::nullopt;
  return Product{a.multiplier, op(a.table, b.table)};
}

std::optional<Product> separate_within(Arena& arena, Scalar formula, int depth) {
  if (!formula.on_state()) return Product{formula, 1.0};
  const std::optional<Product> whole =
      formula.depends() == kState ? std::optional(Product{1.0, formula}) : std::nullopt;
  if (depth == 0) return whole;
  const Op op = formula.node->op;
  const std::span<const Scalar> in = formula.node->operands;
  const auto part = [&](std::size_t k) { return separate_within(arena, in[k], depth - 1); };
  const auto same_op = [&](Scalar a, Scalar b) { return arena.make(op, {a, b}); };
  if (op == Op::negate) {
    const auto a = part(0);
    return a ? std::optional(Product{arena.make(op, {a->multiplier}), a->table}) : whole;
  }
  const bool product = op == Op::multiply || op == Op::divide;
  if (!product && (whole || (op != Op::add && op != Op::subtract && op != Op::select)))
    return whole;
  const auto a = part(in.size() - 2);
  const auto b = a ? part(in.size() - 1) : std::nullopt;
  if (!b) return whole;
  if (product) return Product{same_op(a->multiplier, b->multiplier), same_op(a->table, b->table)};
  if (op != Op::select) return join(*a, *b, true, true, same_op);
  return join(*a, *b, in[0].depends() == kInstance, in[0].depends() == kState,
              [&](Scalar x, Scalar y) { return arena.make(op, {in[0], x, y}); });
}

}  // namespace

std::vector<std::uint32_t> columns_of(Scalar formula, const TermExpression& expression) {
  std::vector<std::uint32_t> columns;
  for (const Node* leaf : leaves_of(formula, Op::variable)) {
    columns.push_back(expression.columns.at(leaf));
  }
  std::sort(columns.begin(), columns.end());
  columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
  return columns;
}

std::vector<Scalar> parts_of(Arena& arena, const TermExpression& expression,
                             const Splitting& splitting) {
  const bool energy = expression.meaning == TermExpression::Meaning::energy;
  if (!energy && expression.meaning != TermExpression::Meaning::condition)
    return {expression.formula};
  std::vector<Scalar> parts;
  std::map<std::vector<std::uint32_t>, std::size_t> by_scope;
  for (const Scalar piece : energy ? addends_of(arena, expression.formula, &splitting)
                                   : conjuncts_of(expression.formula)) {
    const auto [at, fresh] = by_scope.try_emplace(columns_of(piece, expression), parts.size());
    if (fresh) {
      parts.push_back(piece);
    } else {
      Scalar& part = parts[at->second];
      part = arena.make(energy ? Op::add : Op::minimum, {part, piece}, expression.span);
    }
  }
  by_scope.erase(std::vector<std::uint32_t>());
  if (by_scope.size() < 2) return {expression.formula};
  return parts;
}

std::optional<Product> separate(Arena& arena, Scalar formula) {
  constexpr int kDeepest = 10;
  return separate_within(arena, formula, kDeepest);
}

}  // namespace sepset::semantics
