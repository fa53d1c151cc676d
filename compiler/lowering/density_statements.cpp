#include "compiler/lowering/density_statements.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/evaluation/term_expression.hpp"
#include "compiler/grounding/conditions.hpp"
#include "compiler/independence/mutilation.hpp"
#include "compiler/lowering/censoring.hpp"
#include "compiler/lowering/inlining.hpp"

namespace sepset::semantics {
namespace {

using continuous::Support;

continuous::Array array_for(const Variable& variable) {
  const Domain& domain = variable.domain;
  continuous::Array array{variable.range, Support::real, domain.size(),
                          variable.axes.size() == 2 ? static_cast<VarId>(variable.axes[1].size) : 0,
                          variable.axes.size() == 3};
  if (domain.finite()) {
    array.support = Support::finite;
  } else if (domain.kind() == Domain::Kind::integer) {
    array.support = Support::count;
  } else if (domain.simplex_parts() != nullptr) {
    array.support = Support::simplex;
    array.size = static_cast<State>(variable.axes.back().size);
  } else if (domain.low() >= 0) {
    array.support = domain.high() == 1 ? Support::probability : Support::positive;
  }
  return array;
}

// A term over one column, whose formula is `of` that variable.
Term term_over(const Model& model, IndexColumn column, std::size_t count,
               FunctionRef<Scalar(Arena&, Scalar)> of) {
  const auto arena = std::make_shared<Arena>();
  const Scalar leaf = arena->leaf(Op::variable, model.declaration_of(column[0]));
  const Span span = model.variable_of(column[0]).span;
  TermExpression expression{.formula = of(*arena, leaf), .span = span};
  expression.columns.emplace(leaf.node, 0);
  expression.instances.count = count;
  expression.arenas = {arena};
  return {.count = count,
          .scope = {std::move(column)},
          .expression = std::make_shared<const TermExpression>(std::move(expression)),
          .span = span};
}

class StatementGatherer {
 public:
  StatementGatherer(const Model& model, const Evidence& evidence, LoweredDensity& lowered)
      : model_(model), evidence_(evidence), lowered_(lowered) {
    for (const Variable& variable : model.variables)
      lowered.density.arrays.push_back(array_for(variable));
    const Mutilation mutilation(model, evidence.intervened());
    for (std::size_t t = 0; t < model.terms.size(); ++t) {
      const Term* term = mutilation.remainder(t);
      if (term != nullptr && term->expression) made_.terms.push_back(*term);
    }
    for (const auto& likelihood : evidence.likelihoods()) {
      made_.terms.push_back(
          term_over(model, IndexColumn::single(likelihood.first), 1, [&](Arena& arena, Scalar x) {
            return arena.gather({{likelihood.second.begin(), likelihood.second.end()}}, x);
          }));
    }
  }

  void add_target(const Target& target, bool as_number) {
    const VarRange range = model_.range_of(target);
    const Domain& domain = model_.variables[target.variable].domain;
    if (!as_number || !domain.finite() || range.count == 0) {
      lowered_.targets.push_back(range);
      return;
    }
    const Term number = term_over(
        model_, IndexColumn::affine(range.first, 1), range.count, [&](Arena& arena, Scalar state) {
          return arena.make(Op::number, std::make_shared<const Domain>(domain), state);
        });
    const VarRange own = lowered_.targets.emplace_back(new_array(range.count));
    made_.terms.push_back(defining(number, IndexColumn::affine(own.first, 1)));
  }

  void add_quantity(const Quantity& quantity) {
    if (quantity.target) return add_target(*quantity.target, true);
    const VarId first_sum = new_array(quantity.sums.size()).first;
    for (VarId k = 0; k < quantity.sums.size(); ++k) {
      for (const Term& term : quantity.sums[k])
        made_.sums.push_back(defining(term, IndexColumn::single(first_sum + k)));
    }
    const VarRange own = lowered_.targets.emplace_back(new_array(quantity.size()));
    for (auto [term, places] : quantity.elements) {
      places.first += own.first;
      made_.terms.push_back(defining(term, places, first_sum));
    }
  }

  // A number that only intervals are said of is integrated out.
  void add_conditions() {
    const std::set<VarId> censored = only_censored();
    for (const auto& term : terms_of_conditions(model_, evidence_.conditions(),
                                                [&](VarId v) { return !censored.contains(v); })) {
      if (term) made_.terms.push_back(*term);
    }
  }

  Statements finish() {
    std::vector<const Term*> definitions;
    for (const Term& term : made_.terms) {
      if (term.kind == Term::Kind::deterministic && term.scope.back()[0] < model_.variable_count())
        definitions.push_back(&term);
    }
    const Inlining inlining(definitions, model_.variable_count(),
                            [&](VarId v) { return is_observed(v); });
    Statements result;
    std::size_t next = 0;
    for (const Term& term : made_.terms) {
      const bool listed = next < definitions.size() && definitions[next] == &term;
      const bool inlined = listed && inlining.is_inlined(next);
      next += listed ? 1 : 0;
      for (Inlining::Piece& piece : inlining.apply(term)) {
        if (!listed || term.expression->meaning == TermExpression::Meaning::value) {
          result.terms.push_back(std::move(piece.term));
        } else {
          add_finite_definition(piece.term, inlined, result.terms);
        }
      }
    }
    for (const Term& term : made_.sums) {
      for (Inlining::Piece& piece : inlining.apply(term))
        result.sums.push_back(std::move(piece.term));
    }
    return result;
  }

 private:
  [[nodiscard]] bool is_observed(VarId v) const {
    return !std::isnan(evidence_.value(model_.variable_of(v), v));
  }

  VarRange new_array(std::size_t count) {
    std::vector<continuous::Array>& arrays = lowered_.density.arrays;
    const VarRange range{arrays.empty() ? 0 : arrays.back().range.end(), static_cast<VarId>(count)};
    if (count > 0) arrays.push_back({range});
    return range;
  }

  // `child := the term's formula`, in which an Op::axis counts variables from `first_sum`.
  static Term defining(Term term, IndexColumn child, VarId first_sum = 0) {
    const auto arena = std::make_shared<Arena>();
    TermExpression expression = *term.expression;
    expression.formula =
        arena->rewrite(expression.formula, [&](const Node& node, std::span<const Scalar> in) {
          if (node.op != Op::axis) return arena->remake(node, in);
          const Scalar leaf = arena->leaf(Op::variable, node.slot);
          if (expression.columns.emplace(leaf.node, term.scope.size()).second)
            term.scope.push_back(IndexColumn::single(first_sum + node.slot));
          return leaf;
        });
    expression.meaning = TermExpression::Meaning::value;
    expression.arenas.push_back(arena);
    term.kind = Term::Kind::deterministic;
    term.scope.push_back(std::move(child));
    term.expression = std::make_shared<const TermExpression>(std::move(expression));
    return term;
  }

  // An observed child is a constraint. So is a recursion among finite variables, which are drawn
  // together.
  void add_finite_definition(const Term& term, bool inlined, std::vector<Term>& terms) const {
    const bool discrete = std::ranges::all_of(term.scope, [&](const IndexColumn& column) {
      return lowered_.density.support_of(column) == Support::finite;
    });
    const auto key_of = [&](std::span<const VarId> scope, std::vector<Index>& key) {
      key.push_back(is_observed(scope.back()) ? 1 : 0);
    };
    for (Inlining::Piece& piece : split_instances(term, key_of)) {
      Term& part = terms.emplace_back(std::move(piece.term));
      if (is_observed(part.scope.back()[0]) || (discrete && !inlined)) continue;
      TermExpression expression = *part.expression;
      expression.formula = defined_value(part);
      expression.meaning = TermExpression::Meaning::value;
      part.expression = std::make_shared<const TermExpression>(std::move(expression));
    }
  }

  [[nodiscard]] std::set<VarId> only_censored() const {
    std::set<VarId> bounded;
    std::set<VarId> read;
    for (const Condition& condition : evidence_.conditions()) {
      const std::vector<IndexColumn>& scope = condition.term->scope;
      for (const IndexColumn& column : scope) {
        const Domain& domain = model_.variable_of(column[0]).domain;
        if (domain.finite() || is_observed(column[0])) continue;
        (interval_of(*condition.term, domain) ? bounded : read).insert(column[0]);
      }
    }
    if (bounded.empty()) return {};
    std::set<VarId> censored;
    for (const std::vector<Term>* terms : {&made_.terms, &made_.sums}) {
      for (const Term& term : *terms) {
        const auto& options = term.expression->options;
        const bool has_tails =
            !options.empty() && std::ranges::all_of(options, &TermExpression::Option::law);
        for_each_scope(term.scope, term.count, [&](std::size_t, std::span<const VarId> scope) {
          for (const VarId& v : scope) {
            if (bounded.contains(v)) (has_tails && &v == &scope.back() ? censored : read).insert(v);
          }
        });
      }
    }
    std::erase_if(censored, [&](VarId v) {
      return read.contains(v) ||
             std::ranges::any_of(lowered_.targets, [v](VarRange r) { return r.contains(v); });
    });
    return censored;
  }

  const Model& model_;
  const Evidence& evidence_;
  LoweredDensity& lowered_;
  Statements made_;
};

}  // namespace

Statements density_statements(const Model& model, const Evidence& evidence,
                              const DensityTargets& targets, LoweredDensity& lowered) {
  StatementGatherer gatherer(model, evidence, lowered);
  for (const Quantity* quantity : targets.quantities) gatherer.add_quantity(*quantity);
  if (targets.quantities.empty()) {
    for (const Target& target : targets.variables) gatherer.add_target(target, targets.as_numbers);
  }
  gatherer.add_conditions();
  return gatherer.finish();
}

}  // namespace sepset::semantics
