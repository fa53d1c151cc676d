// What is wrong with a model that has parameters, in the words of the ordinary lowering.
#include <cmath>

#include "compiler/evaluation/term_expression.hpp"
#include "compiler/lowering/fitting.hpp"
#include "compiler/lowering/fitting_terms.hpp"
#include "compiler/lowering/formula_terms.hpp"

namespace sepset {
namespace semantics {
namespace {

// Builds the term's tables for their checks, unless it depends on a number that is not observed.
void try_lowering(const Term& term, GraphBuilder& builder) {
  bool known = term.expression != nullptr && !defines_number(term);
  for (std::size_t c = 0; c < term.first_child() && known; ++c) {
    if (builder.domain_of(term.scope[c][0]).finite()) continue;
    for (std::size_t i = 0; i < term.count && known; ++i)
      known = !std::isnan(builder.value_of(term.scope[c][i]));
  }
  if (!known) return;
  ErrorList errors;
  builder.start_making_sparse_tables();
  try {
    errors.run([&] { add_formula_term(term, false, builder); });
  } catch (const NoAnswer& none) {
    if (none.reason() != NoAnswer::Reason::too_large) throw;
  }
}

// 0, but NaN where a part of the formula has no value whatever the parameters are.
Scalar faults_of(Scalar formula, Arena& arena) {
  return arena.rewrite(formula, [&](const Node& node, std::span<const Scalar> rewritten) {
    if ((node.depends & kParameter) == 0) return Scalar(&node);
    std::vector<Scalar> faults(rewritten.begin(), rewritten.end());
    for (std::size_t k = 0; k < faults.size(); ++k) {
      if (!on_parameter(node.operands[k]))
        faults[k] = arena.make(Op::not_equal, {faults[k], faults[k]});
    }
    if (formula::is_lazy(node.op) || node.op == Op::choose) {
      if (on_parameter(node.operands[0])) return faults[0];
      faults[0] = node.operands[0];
      return arena.remake(node, faults);
    }
    Scalar all = faults[0];
    for (const Scalar next : std::span(faults).subspan(1)) {
      if (!next.constant() && next != all)
        all = all.constant() ? next : arena.make(Op::maximum, {all, next});
    }
    return all;
  });
}

std::shared_ptr<const TermExpression> only_faults(const TermExpression& whole, Arena& arena) {
  TermExpression faults{.formula = faults_of(whole.formula, arena),
                        .meaning = TermExpression::Meaning::energy,
                        .span = whole.span,
                        .columns = whole.columns,
                        .instances = whole.instances,
                        .name_indices = whole.name_indices};
  if (whole.marginal) {
    faults.marginal = [&whole](Arena& own, std::span<const Scalar> observed) {
      return faults_of(whole.marginal(own, observed), own);
    };
  }
  return std::make_shared<const TermExpression>(std::move(faults));
}

FittingTerms fitting_terms(const Model& model, const Evidence& evidence) {
  return {model, [&](VarId v) { return !std::isnan(evidence.value(model.variable_of(v), v)); }};
}

}  // namespace
}  // namespace semantics

void check_unfitted(const Model& model, const Evidence& evidence, const Context& context) {
  semantics::GraphBuilder builder(model, evidence, context);
  const semantics::FittingTerms inlined = semantics::fitting_terms(model, evidence);
  for (const std::vector<Term>* statements : {&model.terms, &model.priors}) {
    for (const Term& statement : *statements) {
      if (!statement.expression) continue;
      for (const Term& whole : inlined(statement)) {
        semantics::Arena arena;
        Term term = whole;
        if (semantics::on_parameter(whole.expression->formula))
          term.expression = semantics::only_faults(*whole.expression, arena);
        semantics::try_lowering(term, builder);
      }
    }
  }
}

void explain_invalid(const Model& model, const Term& term, const Evidence& evidence,
                     std::span<const double> values, const Context& context) {
  semantics::GraphBuilder builder(model, evidence, context);
  builder.set_parameters(values);
  if (!term.expression || semantics::defines_number(term)) return;
  for (const Term& part : semantics::fitting_terms(model, evidence)(term))
    semantics::try_lowering(part, builder);
}

void check_count_ranges(const Model& model, const Evidence& evidence, const Context& context) {
  std::optional<semantics::GraphBuilder> builder;
  for (const Term& term : model.terms) {
    if (!term.expression || !term.expression->counts) continue;
    if (!builder) builder.emplace(model, evidence, context);
    for (const Term& part : semantics::fitting_terms(model, evidence)(term))
      semantics::try_lowering(part, *builder);
  }
}

}  // namespace sepset
