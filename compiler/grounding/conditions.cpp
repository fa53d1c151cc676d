#include "compiler/grounding/conditions.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "compiler/evaluation/tabulate.hpp"
#include "compiler/evaluation/term_expression.hpp"
#include "runtime/formula/trace.hpp"

namespace sepset::semantics {
namespace {

// What a variable may still be: one value, or else the states whose weight is 1.
struct Restriction {
  double value = Evidence::kUnobserved;
  std::vector<double> weights;
  std::string text;  // of the conditions, if they are about this variable alone

  [[nodiscard]] bool is_free() const { return std::isnan(value) && weights.empty(); }
  [[nodiscard]] bool allows(double other) const {
    return weights.empty() ? value == other : weights[static_cast<std::size_t>(other)] == 1;
  }
  // False if nothing is left.
  bool intersect(const Restriction& other) {
    if (other.is_free()) return true;
    if (!std::isnan(value)) return other.allows(value);
    if (is_free() || other.weights.empty()) {
      const bool possible = is_free() || allows(other.value);
      value = other.value;
      weights = other.weights;
      if (!possible || weights.empty()) return possible;
    }
    for (std::size_t k = 0; k < weights.size(); ++k) weights[k] *= other.weights[k];
    const auto left = std::ranges::count(weights, 1.0);
    if (left == 1) {
      value = static_cast<double>(std::ranges::find(weights, 1.0) - weights.begin());
      weights.clear();
    }
    return left > 0;
  }
};

using Restrictions = std::map<VarId, Restriction>;

// A formula that has to come to `wanted`, which is 0 or 1.
using Conjunct = std::pair<Scalar, double>;

// Takes `and` and all(...) apart, and under a `not`, `or` and any(...).
std::vector<Conjunct> split_conjunction(Scalar condition) {
  std::vector<Conjunct> conjuncts;
  std::set<std::pair<const Node*, double>> seen;  // written out, a formula may be exponential
  for (std::vector<Conjunct> pending{{condition, 1}}; !pending.empty();) {
    const auto [next, wanted] = pending.back();
    pending.pop_back();
    if (!next.constant() && !seen.emplace(next.node, wanted).second) continue;
    const auto is_any = [](Scalar s) { return s.is(Op::any) || s.is(Op::maximum); };
    if (wanted == 1 ? next.is(Op::all) || next.is(Op::minimum) : is_any(next)) {
      for (const Scalar operand : next.node->operands) pending.emplace_back(operand, wanted);
    } else if (wanted == 1 && next.is(Op::equal) && next.node->operands[1].is(0.0) &&
               is_any(next.node->operands[0])) {
      pending.emplace_back(next.node->operands[0], 0);
    } else {
      conjuncts.emplace_back(next, wanted);
    }
  }
  return conjuncts;
}

// The value in `x == value`, as evidence holds it.
std::optional<double> stated_value(Scalar conjunct, const Domain& domain) {
  if (!conjunct.is(Op::equal)) return std::nullopt;
  Scalar variable = conjunct.node->operands[0];
  Scalar value = conjunct.node->operands[1];
  if (variable.constant()) std::swap(variable, value);
  if (!variable.is(Op::variable) || !value.constant()) return std::nullopt;
  const double x = value.value;
  const bool valid = domain.finite() ? value.is(std::floor(x)) && x >= 0 && x < domain.size()
                                     : std::isfinite(x) && domain.admits(x);
  return valid ? std::optional(x) : std::nullopt;
}

Buffer<double> values_by_state(Scalar formula, State size, const Context& context) {
  constexpr State kFewStates = 8;  // that are not worth compiling the formula for
  if (size <= kFewStates) {
    Buffer<double> values;
    for (State state = 0; state < size; ++state) {
      values.push_back(
          formula::evaluate_at(formula, [&](const Node&) -> double { return state; }).value);
    }
    return values;
  }
  Arena arena;
  const Scalar over_axis =
      arena.rewrite(formula, [&](const Node& node, std::span<const Scalar> operands) {
        return node.op == Op::variable ? arena.leaf(Op::axis, 0) : arena.remake(node, operands);
      });
  return evaluate_all(over_axis, {.axes = {{0, size}}}, context).values;
}

// Nothing where the conjunct is no plain condition in some state, which lowering then explains.
std::optional<Restriction> restriction_of(const Conjunct& conjunct, const Domain& domain,
                                          const Context& context) {
  const auto& [formula, wanted] = conjunct;
  if (const std::optional<double> value = stated_value(formula, domain); value && wanted == 1) {
    return Restriction{*value};
  }
  if (!domain.finite()) return std::nullopt;
  Restriction restriction;
  for (const double value : values_by_state(formula, domain.size(), context)) {
    if (value != 0 && value != 1) return std::nullopt;
    restriction.weights.push_back(value == wanted ? 1 : 0);
  }
  return restriction;
}

// Nothing if the condition says more than restrictions can, or can never hold.
std::optional<Restrictions> restrictions_of(const Term& term, const Model& model,
                                            const Context& context) {
  const TermExpression& expression = *term.expression;
  if (on_parameter(expression.formula)) return std::nullopt;
  // The parts of a condition on one variable may guard each other.
  const std::vector<Conjunct> conjuncts = term.scope.size() == 1
                                              ? std::vector<Conjunct>{{expression.formula, 1}}
                                              : split_conjunction(expression.formula);
  Restrictions restrictions;
  for (const Conjunct& conjunct : conjuncts) {
    context.throw_if_stopped();
    if (conjunct.first.is(conjunct.second)) continue;
    const std::vector<const Node*> leaves = leaves_of(conjunct.first, Op::variable);
    if (leaves.size() != 1) return std::nullopt;
    const VarId v = term.scope[expression.columns.at(leaves[0])][0];
    const std::optional<Restriction> own =
        restriction_of(conjunct, model.variable_of(v).domain, context);
    if (!own || !restrictions[v].intersect(*own)) return std::nullopt;
  }
  return restrictions;
}

// Narrows `found` by what is known already. False if they contradict each other.
bool reconcile(Restrictions& found, const Restrictions& earlier, const Model& model,
               const Evidence& layer) {
  return std::ranges::all_of(found, [&](auto& entry) {
    auto& [v, restriction] = entry;
    const Variable& variable = model.variable_of(v);
    const double value = layer.value(variable, v);
    if (layer.mentions(variable, v)) return !std::isnan(value) && restriction.allows(value);
    const auto before = earlier.find(v);
    return before == earlier.end() || restriction.intersect(before->second);
  });
}

// "age in {3, 4}"
std::string describe_states(const Model& model, VarId v, const std::vector<double>& weights) {
  constexpr std::size_t kMostStates = 4;
  std::string text;
  std::size_t count = 0;
  for (std::size_t state = 0; state < weights.size() && count <= kMostStates; ++state) {
    if (weights[state] == 0) continue;
    text += count == 0 ? "" : ", ";
    text +=
        ++count > kMostStates ? "..." : model.variable_of(v).domain.text(static_cast<State>(state));
  }
  return fmt::format("{} in {{{}}}", model.name_of(v), text);
}

// `variable sign bound`
struct Bounding {
  const Node* variable;
  std::string_view sign;
  double bound;
};

std::optional<Bounding> as_bounding(Conjunct conjunct) {
  auto [formula, wanted] = conjunct;
  while (formula.is(Op::equal) && formula.node->operands[1].is(0.0) &&
         !formula.node->operands[0].is(Op::variable) && !formula.node->operands[0].constant()) {
    formula = formula.node->operands[0];
    wanted = 1 - wanted;
  }
  if (formula.constant() || formula.node->op < Op::equal || formula.node->op > Op::less_equal)
    return std::nullopt;
  const bool swapped = formula.node->operands[0].constant();
  const Scalar variable = formula.node->operands[swapped ? 1 : 0];
  const Scalar bound = formula.node->operands[swapped ? 0 : 1];
  if (!variable.is(Op::variable) || !bound.constant()) return std::nullopt;
  // By the operation; then as it is, swapped, negated, and both.
  constexpr std::string_view kSigns[4][4] = {{"==", "==", "!=", "!="},
                                             {"!=", "!=", "==", "=="},
                                             {"<", ">", ">=", "<="},
                                             {"<=", ">=", ">", "<"}};
  const int row = static_cast<int>(formula.node->op) - static_cast<int>(Op::equal);
  return Bounding{variable.node, kSigns[row][(swapped ? 1 : 0) + (wanted == 1 ? 0 : 2)],
                  bound.value};
}

// A condition in the place of `whole`, over those of its variables that `formula` mentions.
std::shared_ptr<const Term> part_of(const Term& whole, Scalar formula,
                                    const std::shared_ptr<Arena>& arena) {
  const TermExpression& old = *whole.expression;
  TermExpression expression{.formula = formula,
                            .meaning = old.meaning,
                            .span = old.span,
                            .instances = old.instances,
                            .arenas = old.arenas};
  expression.arenas.push_back(arena);
  Term term{.span = whole.span};
  std::map<std::uint32_t, std::uint32_t> places;
  for (const Node* leaf : leaves_of(formula, Op::variable)) {
    const auto [place, fresh] = places.try_emplace(old.columns.at(leaf), places.size());
    if (fresh) term.scope.push_back(whole.scope[place->first]);
    expression.columns.emplace(leaf, place->second);
  }
  term.expression = std::make_shared<const TermExpression>(std::move(expression));
  return std::make_shared<const Term>(std::move(term));
}

// Adds the parts that compare a real or an int with a constant, each by itself, and then the rest.
void add_in_parts(Condition condition, const Model& model, std::vector<Condition>& parts) {
  const Term& term = *condition.term;
  const auto is_finite = [&](const IndexColumn& column) {
    return model.variable_of(column[0]).domain.finite();
  };
  if (term.scope.size() < 2 || std::ranges::all_of(term.scope, is_finite)) {
    parts.push_back(std::move(condition));
    return;
  }
  const auto arena = std::make_shared<Arena>();
  std::unordered_map<const Node*, double> settled;
  for (const auto& [formula, wanted] : split_conjunction(term.expression->formula)) {
    const std::optional<Bounding> bounding = as_bounding({formula, wanted});
    if (!bounding) continue;
    const IndexColumn& column = term.scope[term.expression->columns.at(bounding->variable)];
    if (is_finite(column)) continue;
    settled.emplace(formula.node, wanted);
    parts.push_back(
        {part_of(term, wanted == 1 ? formula : arena->make(Op::equal, {formula, 0.0}), arena),
         fmt::format("{} {} {}", model.name_of(column[0]), bounding->sign,
                     format_number(bounding->bound)),
         condition.source});
  }
  const Scalar rest = arena->rewrite(
      term.expression->formula, [&](const Node& node, std::span<const Scalar> operands) {
        const auto known = settled.find(&node);
        return known != settled.end() ? Scalar(known->second) : arena->remake(node, operands);
      });
  if (rest.is(1.0)) return;
  parts.push_back({part_of(term, rest, arena), std::move(condition.text), condition.source});
}

}  // namespace

std::optional<formula::Bounds> interval_of(const Term& condition, const Domain& domain) {
  if (condition.scope.size() != 1) return std::nullopt;
  const bool counts = domain.kind() == Domain::Kind::integer;
  formula::Bounds interval;
  for (const Conjunct& conjunct : split_conjunction(condition.expression->formula)) {
    if (conjunct.first.is(conjunct.second)) continue;
    const std::optional<Bounding> bounding = as_bounding(conjunct);
    if (!bounding) return std::nullopt;
    const double bound = bounding->bound;
    const std::string_view sign =
        counts && bounding->sign == "!=" && bound == 0 ? ">" : bounding->sign;
    if (sign == "!=" || (sign == "==" && !counts)) return std::nullopt;
    const double at_most = counts ? std::floor(bound) : bound;
    const double below = counts ? std::ceil(bound) - 1 : bound;
    if (sign[0] != '<') interval.low = std::max(interval.low, sign == ">" ? at_most : below);
    if (sign[0] != '>') interval.high = std::min(interval.high, sign == "<" ? below : at_most);
  }
  if (counts && interval.low < 0) interval.low = -kInfinity;
  if (counts && interval.high < 0) interval.high = -kInfinity;
  return interval;
}

void impose(std::vector<Condition> conditions, const Model& model, Evidence& layer,
            const Context& context) {
  for (Condition& whole : std::exchange(conditions, {}))
    add_in_parts(std::move(whole), model, conditions);
  Restrictions all;
  for (Condition& condition : conditions) {
    std::optional<Restrictions> found = restrictions_of(*condition.term, model, context);
    if (!found || !reconcile(*found, all, model, layer)) {
      layer.require(std::move(condition));
      continue;
    }
    for (auto& [v, restriction] : *found) {
      if (layer.mentions(model.variable_of(v), v)) continue;
      const auto [entry, fresh] = all.try_emplace(v);
      const std::string& before = entry->second.text;
      if (found->size() == 1 && (fresh || !before.empty())) {
        restriction.text = fresh ? condition.text : before + ", " + condition.text;
      }
      entry->second = std::move(restriction);
    }
  }
  for (auto& [v, restriction] : all) {
    auto& [value, weights, text] = restriction;
    if (text.empty() && !weights.empty()) text = describe_states(model, v, weights);
    if (!text.empty()) layer.set_wording(v, std::move(text));
    // The layer has said nothing of this variable.
    const Variable& variable = model.variable_of(v);
    std::ignore = weights.empty() ? layer.observe(variable, v, value)
                                  : layer.set_likelihood(variable, v, std::move(weights));
  }
}

}  // namespace sepset::semantics
