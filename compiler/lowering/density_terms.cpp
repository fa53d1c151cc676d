#include "compiler/lowering/density_terms.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/checking/rows.hpp"
#include "compiler/evaluation/tabulate.hpp"
#include "compiler/lowering/factoring.hpp"
#include "compiler/lowering/inlining.hpp"
#include "runtime/formula/logarithm.hpp"
#include "runtime/formula/symbol.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::semantics {
namespace {

using continuous::Plate, continuous::Support, continuous::Terms;

constexpr double kLargestDouble = std::numeric_limits<double>::max();
constexpr double kSmallestDouble = std::numeric_limits<double>::min();

formula::Bounds bounds_of_array(const continuous::Array& array) {
  switch (array.support) {
    case Support::finite:
      return {0, array.size - 1.0};
    case Support::positive:
      return {kSmallestDouble, kLargestDouble};
    case Support::probability:
    case Support::simplex:
      return {0, 1};
    default:
      return {-kLargestDouble, kLargestDouble};
  }
}

formula::Bounds bounds_of_input(const Space::Input& input, std::size_t count) {
  if (input.values == nullptr) return {.low = 0};
  formula::Bounds bounds{kInfinity, -kInfinity};
  for_each_scope({&input.column, 1}, count, [&](std::size_t, std::span<const VarId> at) {
    const double value = input.values[at[0] - input.base];
    bounds = {std::min(bounds.low, value), std::max(bounds.high, value)};
  });
  return bounds;
}

// Whether only an overflow or an underflow could make the comparison false. The energy then has no
// finite value either way.
bool guards_range(const Node& node, const formula::Enclosure& bounds) {
  if (node.op != Op::less_equal || (node.depends & kParameter) == 0) return false;
  const std::span<const Scalar> in = node.operands;
  return in[0].is(-kLargestDouble) || in[1].is(kLargestDouble) ||
         (in[0].is(kSmallestDouble) && bounds(in[1]).low >= 0 && bounds(in[1]).high > 0);
}

}  // namespace

// A term's columns and data in a plate.
class TermTranslator::Binding {
 public:
  Binding(TermTranslator& translator, const Term& term, Scalar part, bool keeps_child)
      : translator_(translator),
        term_(term),
        arena_(*(translator.arena_ = std::make_shared<Arena>())),
        leaves_(term.scope.size()) {
    translator.density_.owners.push_back(translator.arena_);
    translator.density_.owners.push_back(term.expression);
    made.count = term.count;
    made.inputs = term.expression->instances.inputs;
    std::vector<std::uint32_t> columns = columns_of(part, *term.expression);
    std::erase_if(columns, [&](std::uint32_t c) { return c >= term.first_child(); });
    for (const std::uint32_t c : columns) bind(c, false);
    const std::size_t parents = made.scope.size();
    for (std::size_t c = term.first_child(); c < term.scope.size(); ++c) bind(c, keeps_child);
    made.children = static_cast<std::uint32_t>(made.scope.size() - parents);
  }

  // Every node is made anew, so that equal ones are one node.
  Scalar operator()(Scalar formula) const {
    return arena_.rewrite(formula, [&](const Node& node, std::span<const Scalar> operands) {
      if (node.op == Op::child) return leaves_.back();
      if (node.op == Op::variable) return leaves_[term_.expression->columns.at(&node)];
      if (node.op == Op::parameter)
        return arena_.make(Op::gather, translator_.parameters_, operands[0]);
      if (node.op == Op::input) return arena_.leaf(Op::input, node.slot);
      if (node.op == Op::failure) return Scalar(&node);
      Node copy = node;
      copy.operands = operands;
      return arena_.make(copy);
    });
  }

  // The column as data, if it is wholly observed.
  [[nodiscard]] std::optional<Scalar> observed(const IndexColumn& column) {
    const continuous::Density& density = translator_.density_;
    for (std::size_t i = 0; i < instances_to_visit(column, term_.count); ++i) {
      if (density.roles[column[i]] != continuous::Role::observed) return std::nullopt;
    }
    if (term_.count == 1 || is_single(column)) return density.values[column[0]];
    const Variable& variable = translator_.model_.variable_of(column[0]);
    made.inputs.push_back(
        {column, translator_.evidence_.values(variable).data(), variable.range.first});
    return arena_.leaf(Op::input, made.inputs.size() - 1);
  }

  Terms made;

 private:
  void bind(std::size_t c, bool keeps) {
    const IndexColumn& column = term_.scope[c];
    if (const std::optional<Scalar> data = keeps ? std::nullopt : observed(column)) {
      leaves_[c] = *data;
      return;
    }
    leaves_[c] =
        continuous::leaf_of(arena_, made.scope.size(), translator_.density_.support_of(column));
    made.scope.push_back(column);
  }

  TermTranslator& translator_;
  const Term& term_;
  Arena& arena_;
  std::vector<Scalar> leaves_;  // per column of the term
};

TermTranslator::TermTranslator(const Model& model, const Evidence& evidence,
                               continuous::Density& density, const Context& context)
    : model_(model), evidence_(evidence), density_(density), context_(context) {
  parameters_->values.assign(model.fitted.begin(), model.fitted.end());
  density.owners.push_back(std::make_shared<const Evidence>(evidence));
}

Scalar TermTranslator::tidied(Scalar formula, const Plate& plate) {
  if (formula.constant()) return formula;
  Arena& arena = *arena_;
  std::unordered_map<std::uint32_t, formula::Bounds> inputs;
  const auto known = [&](const Node& node) {
    if (node.op != Op::input) return bounds_of_array(density_.array_of(plate.scope[node.slot][0]));
    const auto [at, fresh] = inputs.try_emplace(node.slot);
    if (fresh) at->second = bounds_of_input(plate.inputs[node.slot], plate.count);
    return at->second;
  };
  // A condition on data alone that all instances agree on.
  const auto settled = [&](Scalar condition) {
    if (condition.depends() != kInstance) return condition;
    const Buffer<double> truths = evaluate_all(condition, plate.space(), context_).values;
    return std::ranges::count(truths, truths[0]) == std::ssize(truths) ? truths[0] : condition;
  };
  const formula::Enclosure bounds(formula, known);
  std::vector<Scalar> in;
  formula = arena.rewrite(formula, [&](const Node& node, std::span<const Scalar> operands) {
    if (guards_range(node, bounds) || node.text == kNotASimplex) return Scalar(1.0);
    if (node.op == Op::rough) return operands[0];
    in.assign(operands.begin(), operands.end());
    if (node.op == Op::select && (node.depends & ~kInstance) != 0) in[0] = settled(in[0]);
    return arena.remake(node, in);
  });
  return formula::with_logarithms_inward(arena, formula, known);
}

// ln of the sum of exp(-energy) over the states of one column.
Scalar TermTranslator::log_sum_over_child(const Term& term, Scalar energy, std::uint32_t column,
                                          State states) {
  constexpr State kMostStates = 4096;
  if (states > kMostStates) {
    const Location place = locate(term.span);
    throw NoAnswer(NoAnswer::Reason::too_large,
                   fmt::format("beside hidden numbers, the distribution at {}:{}:{} can be "
                               "renormalized over at most {} states; make its variable 'int' or "
                               "'real'",
                               place.file, place.line, place.column, kMostStates));
  }
  std::vector<formula::Symbol> energies;
  energies.reserve(states);
  for (State state = 0; state < states; ++state) {
    energies.emplace_back(
        *arena_, arena_->rewrite(energy, [&](const Node& node, std::span<const Scalar> in) {
          return node.op == Op::axis && node.slot == column ? state : arena_->remake(node, in);
        }));
  }
  formula::Symbol least = energies[0];
  for (const formula::Symbol& other : energies) least = of(Op::minimum, least, other);
  least = of(Op::held, least);
  formula::Symbol sum = 0;
  for (const formula::Symbol& other : energies) sum = sum + of(Op::exp, least - other);
  return (ln(sum) - least).value;
}

TermTranslator::Energy TermTranslator::energy(const Term& term, Scalar part) {
  using Meaning = TermExpression::Meaning;
  const TermExpression& expression = *term.expression;
  const bool normalizes = expression.meaning == Meaning::unnormalized && expression.truncated;
  Binding bound(*this, term, part, normalizes);
  Terms& made = bound.made;
  Arena& arena = *arena_;
  formula::Symbol own(arena, bound(part), origin_of(expression.span));
  Energy result;
  if (expression.meaning == Meaning::condition || term.kind == Term::Kind::deterministic) {
    own = of(Op::select, own, 0, kInfinity);
  } else if (expression.meaning == Meaning::weight) {
    own = -ln(own);
  } else if (normalizes) {
    const auto child = static_cast<std::uint32_t>(made.scope.size() - 1);
    const State states = density_.array_of(made.scope.back()[0]).size;
    const auto log_share = [&](Scalar energy) {
      return own.with(log_sum_over_child(term, tidied(energy, made), child, states));
    };
    if (expression.counts) {
      result.cut_count = made;
      result.cut_count->formula = (-log_share(bound(*expression.counts))).value;
    }
    own = own + log_share(own.value);
    if (const std::optional<Scalar> seen = bound.observed(made.scope.back())) {
      own.value = arena.rewrite(own.value, [&](const Node& node, std::span<const Scalar> in) {
        return node.op == Op::axis && node.slot == child ? *seen : arena.remake(node, in);
      });
      made.scope.pop_back();
      made.children = 0;
    }
  }
  made.formula = tidied(own.value, made);

  const auto& options = expression.options;
  if (made.children == 1 &&
      std::ranges::count(options, nullptr, &TermExpression::Option::law) == 0) {
    for (const TermExpression::Option& option : options) {
      made.laws.push_back({option.law});
      for (const Scalar parameter : option.parameters)
        made.laws.back().parameters.push_back(tidied(bound(parameter), made));
    }
  }
  if (made.laws.size() > 1) {
    made.which_law = bound(arena.rewrite(part, [&](const Node& node, std::span<const Scalar> in) {
      const auto at = std::ranges::find(options, Scalar(&node), &TermExpression::Option::energy);
      return at == options.end() ? arena.remake(node, in)
                                 : Scalar(static_cast<double>(at - options.begin()));
    }));
  }
  result.terms = std::move(made);
  return result;
}

Terms TermTranslator::definition(const Term& term) {
  const VarId child = term.scope.back()[0];
  Scalar value = defined_value(term);
  if (density_.roles[child] == continuous::Role::observed)
    value = as_observed(value, model_.variable_of(child).domain);
  Binding bound(*this, term, value, true);
  bound.made.formula = tidied(bound(value), bound.made);
  return std::move(bound.made);
}

}  // namespace sepset::semantics
