#include "compiler/lowering/finite_part.hpp"

#include <algorithm>
#include <cmath>

#include "compiler/evaluation/term_expression.hpp"
#include "compiler/grounding/conditions.hpp"
#include "compiler/independence/mutilation.hpp"
#include "compiler/lowering/relevance.hpp"
#include "runtime/graph/columns.hpp"

namespace sepset::semantics {
namespace {

// The term with another formula, which `make` builds in an arena of the term's own.
Term reworded(Term term, TermExpression::Meaning meaning, FunctionRef<Scalar(Arena&)> make) {
  const TermExpression& old = *term.expression;
  const auto arena = std::make_shared<Arena>();
  TermExpression expression{.formula = make(*arena),
                            .meaning = meaning,
                            .span = old.span,
                            .columns = old.columns,
                            .instances = old.instances,
                            .name_indices = old.name_indices,
                            .arenas = old.arenas};
  expression.arenas.push_back(arena);
  term.expression = std::make_shared<const TermExpression>(std::move(expression));
  return term;
}

Term as_uniform(Term term, State states) {
  term.scope = {term.scope.back()};
  term.kind = Term::Kind::conditional;
  return reworded(std::move(term), TermExpression::Meaning::weight,
                  [&](Arena&) { return Scalar(1.0 / states); });
}

// A short recursion can be written in, once each step is a definition of its own.
void add_unrolled(const Model& model, const Term& definition, std::vector<Term>& steps) {
  constexpr std::size_t kLongestRecursion = 31;
  const VarRange own = model.variable_of(definition.scope.back()[0]).range;
  const auto recurs = [&](const IndexColumn& column) { return own.contains(column[0]); };
  if (definition.count > kLongestRecursion ||
      std::ranges::none_of(std::span(definition.scope).first(definition.first_child()), recurs)) {
    steps.push_back(definition);
    return;
  }
  for (std::uint32_t i = 0; i < definition.count; ++i)
    steps.push_back(select_instances(definition, Selection(1, i)));
}

}  // namespace

Buffer<double> all_values(const Model& model, const Evidence& evidence) {
  Buffer<double> values(model.variable_count(), Evidence::kUnobserved);
  for (const Variable& variable : model.variables)
    std::ranges::copy(evidence.values(variable), values.begin() + variable.range.first);
  return values;
}

bool is_hidden_number(const Model& model, const Evidence& evidence, VarId v) {
  const Variable& variable = model.variable_of(v);
  return variable.domain.kind() >= Domain::Kind::real && std::isnan(evidence.value(variable, v));
}

bool has_hidden_number(const Model& model, const Evidence& evidence, const Term& term,
                       std::size_t column) {
  const IndexColumn& elements = term.scope[column];
  const Variable& variable = model.variable_of(elements[0]);
  if (variable.domain.kind() < Domain::Kind::real) return false;
  const std::span<const double> values = evidence.values(variable);
  bool found = values.empty();
  if (found) return true;
  for_each_variable_in(elements, term.count, [&](VarId v) {
    found = found || std::isnan(values[v - variable.range.first]);
  });
  return found;
}

bool reads_hidden_number(const Model& model, const Evidence& evidence, const Term& term) {
  for (std::size_t c = 0; term.expression && c < term.first_child(); ++c) {
    if (has_hidden_number(model, evidence, term, c)) return true;
  }
  return false;
}

bool defines_number(const Term& term) {
  return term.kind == Term::Kind::deterministic && term.expression &&
         term.expression->meaning == TermExpression::Meaning::value;
}

bool censors(const Model& model, const Term& condition) {
  if (condition.scope.size() != 1) return false;
  const Variable& variable = model.variable_of(condition.scope[0][0]);
  if (!interval_of(condition, variable.domain)) return false;
  bool distributed = false;
  for (const Term& term : model.terms) {
    if (!term.has_child() || !term.expression || !variable.range.contains(term.scope.back()[0]))
      continue;
    const auto& options = term.expression->options;
    if (options.empty() || !std::ranges::all_of(options, &TermExpression::Option::law))
      return false;
    distributed = true;
  }
  return distributed;
}

FinitePart::FinitePart(const Model& model, const Evidence& evidence)
    : model_(model), evidence_(evidence) {
  const Mutilation mutilation(model, evidence.intervened());
  std::vector<Term> steps;
  for (std::size_t t = 0; t < model.terms.size(); ++t) {
    const Term* term = mutilation.remainder(t);
    if (term != nullptr && defines_number(*term)) add_unrolled(model, *term, steps);
  }
  std::vector<const Term*> definitions;
  definitions.reserve(steps.size());
  for (const Term& step : steps) definitions.push_back(&step);
  inlining_.emplace(definitions, model.variable_count(),
                    [&](VarId v) { return !is_hidden_number(model, evidence, v); });
  model_.terms.clear();
  bool ties_more = false;  // an undirected term now has variables that do() may have set
  for (std::size_t t = 0; t < model.terms.size(); ++t) {
    const Term* term = mutilation.remainder(t);
    if (term == nullptr || (!term->expression && !term->tables)) continue;
    for (Inlining::Piece& piece : inlining_->apply(*term)) {
      ties_more = ties_more || (!term->has_child() && piece.term.expression != term->expression);
      if (defines_number(*term)) {
        add_constraints(piece.term);
      } else {
        model_.terms.push_back(std::move(piece.term));
      }
    }
    origins_.resize(model_.terms.size(), t);
  }
  std::vector<Condition> conditions = evidence.conditions();
  for (Condition& condition : conditions)
    condition.term = std::make_shared<const Term>(written_in(*condition.term));
  if (!definitions.empty()) set_conditions(std::move(conditions), !ties_more);
}

void FinitePart::add_constraints(const Term& definition) {
  const auto key_of = [&](std::span<const VarId> scope, std::vector<Index>& key) {
    key.push_back(is_hidden_number(model_, evidence_, scope.back()) ? 1 : 0);
  };
  for (const Inlining::Piece& piece : split_instances(definition, key_of)) {
    const VarId child = piece.term.scope.back()[0];
    if (is_hidden_number(model_, evidence_, child)) continue;
    model_.terms.push_back(reworded(piece.term, TermExpression::Meaning::weight, [&](Arena& arena) {
      return arena.make(Op::equal, {piece.term.expression->formula,
                                    arena.leaf(Op::child, model_.declaration_of(child))});
    }));
  }
}

void FinitePart::set_conditions(std::vector<Condition> conditions, bool keep_interventions) {
  if (evidence_.conditions().empty() && (keep_interventions || !evidence_.has_interventions()))
    return;
  const Evidence old = std::exchange(evidence_, {});
  for (const Variable& variable : model_.variables) {
    const std::span<const double> values = old.values(variable);
    std::ignore = evidence_.observe_all(variable, {values.begin(), values.end()});
  }
  for_each_variable(keep_interventions ? old.intervened() : VarRanges(), [&](VarId v) {
    const Variable& variable = model_.variable_of(v);
    std::ignore = evidence_.intervene(variable, v, old.value(variable, v));
  });
  for (const auto& [v, weights] : old.likelihoods())
    std::ignore = evidence_.set_likelihood(model_.variable_of(v), v, weights);
  for (const auto& [v, text] : old.wordings()) evidence_.set_wording(v, text);
  for (Condition& condition : conditions) evidence_.require(std::move(condition));
}

bool FinitePart::leave_out_hidden_numbers(const VarRanges& asked) {
  const std::vector<Term> terms = model_.terms;
  const Buffer<double> values = all_values(model_, evidence_);
  Relevance relevance(terms, values);
  const auto ask = [&](VarId v) { relevance.raise(v, Relevance::Level::asked); };
  for_each_variable(asked, ask);
  for (const auto& likelihood : evidence_.likelihoods()) ask(likelihood.first);

  std::vector<Condition> conditions = evidence_.conditions();
  bool same = std::erase_if(conditions, [&](const Condition& condition) {
                const Term& term = *condition.term;
                for (const IndexColumn& column : term.scope) ask(column[0]);
                return reads_hidden_number(model_, evidence_, term) && !censors(model_, term);
              }) == 0;
  model_.terms.clear();
  if (!same) set_conditions(std::move(conditions), true);

  for (const Term& term : terms) {
    const auto reads = [&](std::span<const VarId> scope) {
      return std::ranges::any_of(scope.first(term.first_child()), [&](VarId v) {
        return std::isnan(values[v]) && !model_.variable_of(v).domain.finite();
      });
    };
    const auto key_of = [&](std::span<const VarId> scope, std::vector<Index>& key) {
      key.push_back(reads(scope) ? 1 : 0);
      if (key[0] == 1 && (!term.has_child() || relevance[scope.back()] != Relevance::Level::none))
        same = false;
    };
    if (!reads_hidden_number(model_, evidence_, term)) {
      model_.terms.push_back(term);
      continue;
    }
    for (Inlining::Piece& piece : split_instances(term, key_of)) {
      const Domain& domain = model_.variable_of(piece.term.scope.back()[0]).domain;
      if (!reads_hidden_number(model_, evidence_, piece.term)) {
        model_.terms.push_back(std::move(piece.term));
      } else if (term.has_child() && domain.finite()) {
        model_.terms.push_back(as_uniform(std::move(piece.term), domain.size()));
      }
    }
  }
  return same;
}

Term FinitePart::written_in(const Term& event) const { return inlining_->apply(event)[0].term; }

Quantity FinitePart::written_in(const Quantity& quantity) const {
  Quantity made = quantity;
  for (std::vector<Quantity::Elements>* list : {&made.elements, &made.written_out}) {
    for (const auto& [term, places] : std::exchange(*list, {})) {
      for (Inlining::Piece& piece : inlining_->apply(term)) {
        list->push_back(
            {std::move(piece.term), piece.rows.empty() ? places : select_rows(places, piece.rows)});
      }
    }
  }
  for (std::vector<Term>& sum : made.sums) {
    for (const Term& term : std::exchange(sum, {})) {
      for (Inlining::Piece& piece : inlining_->apply(term)) sum.push_back(std::move(piece.term));
    }
  }
  return made;
}

Quantity as_quantity(const Model& model, const Target& target) {
  const Variable& variable = model.variables[target.variable];
  const VarRange range = model.range_of(target);
  Quantity quantity{.name = model.name_of(target), .target = target, .span = variable.span};
  if (!target.element) quantity.axes = variable.axes;
  if (range.count == 0) return quantity;
  const auto arena = std::make_shared<Arena>();
  const Scalar leaf = arena->leaf(Op::variable, target.variable);
  TermExpression expression{
      .formula =
          variable.domain.finite()
              ? arena->make(Op::number, std::make_shared<const Domain>(variable.domain), leaf)
              : leaf,
      .meaning = TermExpression::Meaning::energy,
      .span = variable.span,
      .columns = {{leaf.node, 0}},
      .instances = {.count = range.count},
      .arenas = {arena}};
  quantity.elements = {
      {{.count = range.count,
        .scope = {IndexColumn::affine(range.first, 1)},
        .expression = std::make_shared<const TermExpression>(std::move(expression)),
        .span = variable.span},
       IndexColumn::affine(0, 1)}};
  return quantity;
}

}  // namespace sepset::semantics
