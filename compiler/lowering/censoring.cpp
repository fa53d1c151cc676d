#include "compiler/lowering/censoring.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "compiler/checking/distributions.hpp"
#include "compiler/evaluation/term_expression.hpp"
#include "compiler/grounding/conditions.hpp"
#include "compiler/independence/mutilation.hpp"
#include "compiler/lowering/relevance.hpp"
#include "runtime/distributions/laws.hpp"

namespace sepset::semantics {
namespace {

struct Censored {
  std::size_t first;  // among the conditions
  Span span;
  formula::Bounds interval;
  const Term* definition = nullptr;
  std::uint32_t instance = 0;
};

void find_definitions(const Model& model, std::map<VarId, Censored>& all) {
  for (const Term& term : model.terms) {
    if (term.kind != Term::Kind::conditional || !term.expression ||
        model.variable_of(term.scope.back()[0]).domain.finite()) {
      continue;
    }
    for_each_scope(std::span(term.scope).last(term.children()), term.count,
                   [&](std::size_t i, std::span<const VarId> children) {
                     for (const VarId v : children) {
                       const auto found = all.find(v);
                       if (found == all.end()) continue;
                       found->second.definition = &term;
                       found->second.instance = static_cast<std::uint32_t>(i);
                     }
                   });
  }
}

void require_laws(const Model& model, VarId v, const Censored& censored) {
  const auto refuse = [&](std::string_view reason, std::string hint) {
    fail(censored.span,
         fmt::format("'{}' is not observed, and this condition on it has no probability, since {}",
                     model.name_of(v), reason),
         std::move(hint));
  };
  if (censored.definition == nullptr)
    refuse("it has no '~'", "give it a distribution, or observe it");
  const TermExpression& expression = *censored.definition->expression;
  if (expression.marginal) {
    refuse("it is part of a MultiNormal's or a Dirichlet's row",
           "give it a '~' of its own, or observe it");
  }
  if (std::ranges::count(expression.options, nullptr, &TermExpression::Option::law) > 0)
    refuse("its Uniform() has no bounds", "write Uniform(0, 1)");
}

// The variable's own term, with each density replaced by its mass on the interval.
Term integrated(const Model& model, VarId v, const Censored& censored) {
  require_laws(model, v, censored);
  Term term = select_instances(*censored.definition, Selection(1, censored.instance));
  TermExpression expression = *term.expression;
  const auto arena = std::make_shared<Arena>();
  const formula::Origin origin = origin_of(expression.span);
  const auto symbol = [&](Scalar value) { return formula::Symbol(*arena, value, origin); };
  std::unordered_map<const Node*, Scalar> masses;
  for (const TermExpression::Option& option : std::exchange(expression.options, {})) {
    std::vector<formula::Symbol> parameters;
    std::ranges::transform(option.parameters, std::back_inserter(parameters), symbol);
    const formula::Symbol log_mass = option.law->log_mass_within(
        bounds_of(model.variable_of(v).domain), symbol(censored.interval.low),
        symbol(censored.interval.high), parameters);
    masses.emplace(option.energy.node, (-log_mass).value);
  }
  const Scalar energy =
      arena->rewrite(expression.formula, [&](const Node& node, std::span<const Scalar> operands) {
        const auto mass = masses.find(&node);
        return mass != masses.end() ? mass->second : arena->remake(node, operands);
      });
  // Its addends may be infinite, so it must not be split into them.
  expression.formula = arena->make(Op::rough, {energy});
  expression.arenas.push_back(arena);
  term.kind = Term::Kind::undirected;
  term.scope.pop_back();
  term.expression = std::make_shared<const TermExpression>(std::move(expression));
  return term;
}

}  // namespace

std::vector<std::shared_ptr<const Term>> terms_of_conditions(const Model& model,
                                                             std::span<const Condition> conditions,
                                                             FunctionRef<bool(VarId)> is_observed) {
  std::vector<std::shared_ptr<const Term>> terms(conditions.size());
  std::map<VarId, Censored> all;
  for (std::size_t c = 0; c < conditions.size(); ++c) {
    const Term& term = *conditions[c].term;
    const auto open = std::ranges::find_if(term.scope, [&](const IndexColumn& column) {
      return !model.variable_of(column[0]).domain.finite() && !is_observed(column[0]);
    });
    if (open == term.scope.end()) {
      terms[c] = conditions[c].term;
      continue;
    }
    const VarId v = (*open)[0];
    const Domain& domain = model.variable_of(v).domain;
    const std::optional<formula::Bounds> own = interval_of(term, domain);
    if (!own) {
      fail(term.span,
           fmt::format("'{}' is {} and not observed, so a condition can only keep it within an "
                       "interval",
                       model.name_of(v), domain.describe()),
           "compare it with constants by <, <=, > or >=, and join such conditions with 'and'");
    }
    formula::Bounds& interval = all.try_emplace(v, Censored{c, term.span}).first->second.interval;
    interval = {std::max(interval.low, own->low), std::min(interval.high, own->high)};
  }
  if (!all.empty()) find_definitions(model, all);
  for (const auto& [v, censored] : all)
    terms[censored.first] = std::make_shared<const Term>(integrated(model, v, censored));
  return terms;
}

void require_censored_unread(const Model& model, const Evidence& evidence,
                             FunctionRef<bool(VarId)> is_observed) {
  const std::vector<Condition>& conditions = evidence.conditions();
  std::map<VarId, Span> censored;
  for (const Condition& condition : conditions) {
    for (const IndexColumn& column : condition.term->scope) {
      if (!model.variable_of(column[0]).domain.finite() && !is_observed(column[0]))
        censored.emplace(column[0], condition.term->span);
    }
  }
  if (censored.empty()) return;
  Buffer<double> seen(model.variable_count());
  for (VarId v = 0; v < seen.size(); ++v) seen[v] = is_observed(v) ? 0 : kNaN;
  for (const Condition& condition : conditions) {
    for (const IndexColumn& column : condition.term->scope) seen[column[0]] = 0;
  }
  for (const auto& likelihood : evidence.likelihoods()) seen[likelihood.first] = 0;
  const Relevance relevance(model.terms, seen);
  for (const Term& term : model.terms) {
    for_each_scope(term.scope, term.count, [&](std::size_t, std::span<const VarId> scope) {
      if (term.has_child() && relevance[scope.back()] == Relevance::Level::none) return;
      for (const VarId v : scope.first(term.first_child())) {
        if (!censored.contains(v)) continue;
        fail(censored.at(v),
             fmt::format("a fit cannot keep '{}' within an interval, since other evidence "
                         "depends on it",
                         model.name_of(v)),
             "for a posterior instead, make each 'param' a 'var' with a prior, and ask for its "
             "summary");
      }
    });
  }
}

}  // namespace sepset::semantics
