#include "compiler/lowering/idle_operands.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "compiler/evaluation/tabulate.hpp"
#include "compiler/evaluation/term_expression.hpp"
#include "runtime/graph/columns.hpp"

namespace sepset::semantics {
namespace {

constexpr std::size_t kLeastHidden = 8;  // columns: one table over fewer is cheap

// Conditions on the instance alone, under which a formula has some value in every state and for
// all parameters. Where one is not 1, nothing is known. So no error is ever dropped.
class Certainty {
 public:
  explicit Certainty(Arena& arena) : arena_(arena) {}

  // `value` is 0 or 1.
  Scalar equals(Scalar x, double value, int depth = kDeepest) {
    if (!is_open(x)) return arena_.make(Op::equal, {x, value});
    if (depth-- == 0) return 0.0;
    const std::span<const Scalar> in = x.node->inputs();
    const auto is = [&](std::size_t k, double wanted) { return equals(in[k], wanted, depth); };
    const auto is_finite = [&](std::size_t k) { return finite(in[k], depth); };
    switch (x.node->op) {
      case Op::multiply:
        if (value == 1) return 0.0;
        return either(both(is(0, 0), is_finite(1)), both(is(1, 0), is_finite(0)));
      case Op::divide:
        if (value == 1 || is_open(in[1])) return 0.0;
        return both(is(0, 0), arena_.make(Op::not_equal, {in[1], 0.0}));
      case Op::negate:
        return value == 1 ? 0.0 : is(0, 0);
      case Op::add:
      case Op::subtract:
        return both(is(0, value), is(1, 0));
      case Op::power:
        return value == 0 ? 0.0 : both(is(0, 1), is_finite(1));
      case Op::select:
        return both(is_finite(0), both(is(1, value), is(2, value)));
      default:
        return 0.0;
    }
  }

 private:
  static constexpr int kDeepest = 5;

  Scalar finite(Scalar x, int depth) {
    if (!is_open(x)) return arena_.make(Op::less, {arena_.make(Op::abs, {x}), kInfinity});
    using enum Op;
    constexpr std::array kKeepFinite{parameter, number, negate,    abs,     add,  subtract,
                                     multiply,  equal,  not_equal, less,    all,  less_equal,
                                     any,       select, minimum,   maximum, tanh, sigmoid};
    if (x.is(variable)) return 1.0;
    if (depth == 0 || std::ranges::count(kKeepFinite, x.node->op) == 0) return 0.0;
    Scalar each = 1.0;
    for (const Scalar operand : x.node->inputs()) each = both(each, finite(operand, depth - 1));
    return each;
  }

  Scalar both(Scalar a, Scalar b) {
    return b.constant() ? arena_.make(Op::all, {b, a}) : arena_.make(Op::all, {a, b});
  }
  Scalar either(Scalar a, Scalar b) {
    return b.constant() ? arena_.make(Op::any, {b, a}) : arena_.make(Op::any, {a, b});
  }

  Arena& arena_;
};

// The operation that a node continues, if it is a step of a sum or a product.
std::optional<Op> series_of(Scalar x) {
  if (x.is(Op::add) || x.is(Op::subtract)) return Op::add;
  if (x.is(Op::noisy_add) || x.is(Op::multiply)) return x.node->op;
  return std::nullopt;
}

// A term's long sums and products, each as ((a op b) op c) ..., and the nodes above them.
class LongSeries {
 public:
  explicit LongSeries(const Term& term) : term_(term), whole_(*term.expression) {
    std::vector<Scalar> roots{whole_.formula};
    if (whole_.off) roots.push_back(whole_.off->log_probability);
    if (whole_.counts) roots.push_back(*whole_.counts);
    const Order order(roots, kState);
    const std::vector<std::uint32_t> uses = order.uses();
    std::vector<bool> outside(order.nodes.size());
    const auto reach = [&](Scalar x) {
      if (x.on_state()) outside[order[x.node]] = true;
    };
    for (const Scalar root : roots) reach(root);
    for (std::size_t i = order.nodes.size(); i-- > 0;) {
      if (!outside[i]) continue;
      const Node* const node = order.nodes[i];
      const std::size_t first = operands_.size();
      const std::optional<Op> op = series_of(Scalar(node));
      Scalar rest(node);
      for (; op && series_of(rest) == op && rest.on_state() &&
             (rest.node == node || uses[order[rest.node]] == 1);
           rest = rest.node->operands[0])
        operands_.push_back({rest.node->operands[1], rest.node});
      if (operands_.size() - first + 1 >= kLeastHidden) {
        operands_.push_back({rest, operands_.back().step, true});
        std::reverse(operands_.begin() + static_cast<std::ptrdiff_t>(first), operands_.end());
      } else {
        operands_.resize(first);
        for (const Scalar operand : node->inputs()) reach(operand);
      }
      frame_.push_back({node, first, operands_.size()});
    }
    std::ranges::reverse(frame_);
  }

  // The instances, by the operands that they need. None unless a quarter of those are idle.
  [[nodiscard]] std::map<Selection, Selection> patterns(const Context& context) const {
    Arena arena;
    std::vector<Scalar> idle;
    for (const Operand& operand : operands_) {
      const Scalar x = operand.formula;
      idle.push_back(x.on_state() ? Certainty(arena).equals(x, operand.neutral()) : 0.0);
    }
    if (std::ranges::count(idle, Scalar(0.0)) == std::ssize(idle)) return {};
    const bool varies = !std::ranges::all_of(idle, &Scalar::constant);
    const std::size_t count = varies ? term_.count : 1;
    context.require_memory(static_cast<double>(count * idle.size() * sizeof(std::uint32_t)),
                           "listing the addends of a term");
    std::vector<Selection> needed(count);
    std::size_t kept = 0;
    for (std::uint32_t k = 0; k < idle.size(); ++k) {
      const Buffer<double> flags = idle[k].constant()
                                       ? Buffer<double>(count, idle[k].value)
                                       : evaluate_all(idle[k], whole_.instances, context).values;
      for (std::size_t i = 0; i < count; ++i) {
        if (flags[i] == 1) continue;
        needed[i].push_back(k);
        ++kept;
      }
      if (4 * kept > 3 * count * idle.size()) return {};
    }
    std::map<Selection, Selection> found;
    for (std::uint32_t i = 0; i < term_.count; ++i) found[needed[varies ? i : 0]].push_back(i);
    return found;
  }

  [[nodiscard]] Term part(const Selection& needed, const Selection& rows) const {
    const auto arena = std::make_shared<Arena>();
    std::unordered_map<const Node*, Scalar> made;
    const auto now = [&](Scalar x) { return x.on_state() ? made.at(x.node) : x; };
    std::vector<Scalar> operands;
    for (const Place& place : frame_) {
      operands.clear();
      if (place.begin < place.end) {
        made[place.node] = shortened(place, needed, *arena);
        continue;
      }
      for (const Scalar operand : place.node->inputs()) operands.push_back(now(operand));
      made[place.node] = arena->remake(*place.node, operands);
    }
    TermExpression expression{.formula = now(whole_.formula),
                              .meaning = whole_.meaning,
                              .span = whole_.span,
                              .truncated = whole_.truncated,
                              .instances = whole_.instances.select(rows),
                              .name_indices = whole_.name_indices,
                              .arenas = whole_.arenas};
    expression.arenas.push_back(arena);
    if (whole_.counts) expression.counts = now(*whole_.counts);
    if (whole_.off) expression.off = {now(whole_.off->log_probability), whole_.off->state};

    const std::vector<const Node*> leaves = leaves_of(expression.formula, Op::variable);
    std::map<std::uint32_t, std::uint32_t> places;  // by the old ones
    for (const Node* leaf : leaves) places[whole_.columns.at(leaf)] = 0;
    if (term_.has_child()) places[static_cast<std::uint32_t>(term_.scope.size() - 1)] = 0;
    Term term{.kind = term_.kind, .count = rows.size(), .plates = term_.plates, .span = term_.span};
    for (auto& [old, place] : places) {
      place = static_cast<std::uint32_t>(term.scope.size());
      term.scope.push_back(select_rows(term_.scope[old], rows));
    }
    for (const Node* leaf : leaves) expression.columns[leaf] = places[whole_.columns.at(leaf)];
    term.expression = std::make_shared<const TermExpression>(std::move(expression));
    return term;
  }

 private:
  struct Operand {
    [[nodiscard]] double neutral() const { return step->op == Op::multiply ? 1 : 0; }

    Scalar formula;
    const Node* step;  // that takes it in
    bool first = false;
  };
  struct Place {
    const Node* node;
    std::size_t begin;  // of its operands, if it ends a long series
    std::size_t end;
  };

  Scalar shortened(const Place& place, const Selection& needed, Arena& arena) const {
    Scalar total = operands_[place.begin].neutral();
    for (auto k = std::ranges::lower_bound(needed, place.begin);
         k != needed.end() && *k < place.end; ++k) {
      const auto& [formula, step, first] = operands_[*k];
      total = first ? formula : arena.remake(*step, std::array{total, formula});
    }
    return total;
  }

  const Term& term_;
  const TermExpression& whole_;
  std::vector<Operand> operands_;
  std::vector<Place> frame_;  // operands first
};

}  // namespace

std::vector<Term> without_idle_operands(const Term& term, FunctionRef<bool(VarId)> hidden,
                                        const Context& context) {
  if (term.scope.size() < kLeastHidden || term.count == 0 || term.expression->marginal) return {};
  const auto hidden_columns = std::ranges::count_if(term.scope, [&](const IndexColumn& column) {
    const std::size_t count = is_single(column) ? 1 : term.count;
    for (std::size_t i = 0; i < count; ++i) {
      if (hidden(column[i])) return true;
    }
    return false;
  });
  if (static_cast<std::size_t>(hidden_columns) < kLeastHidden) return {};
  const LongSeries series(term);
  std::vector<Term> parts;
  for (const auto& [needed, rows] : series.patterns(context)) {
    context.throw_if_stopped();
    parts.push_back(series.part(needed, rows));
  }
  return parts;
}

}  // namespace sepset::semantics
