#include "compiler/independence/mutilation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/evaluation/term_expression.hpp"
#include "compiler/model/lookup.hpp"

namespace sepset {
namespace {

[[noreturn]] void refuse_intervention(const Model& model, const Term& term, VarId v) {
  const Location place = term.span.source != nullptr ? locate(term.span) : Location{model.name};
  const std::string start = fmt::format("'{}' cannot be intervened on", model.name_of(v));
  if (term.has_child()) {
    throw InputError(error_at(place, start + " alone, since it shares a distribution with its row",
                              "intervene on the whole row, or give each element a '~'"));
  }
  throw InputError(error_at(
      place, start + ", since it is in an undirected term, which does not say what causes what",
      term.tables ? "this format is read as undirected factors; save a network as .bif"
                  : "give it a '~' or ':=' in place of that term, or observe it"));
}

// The instances that the interventions leave alone; nothing if that is all of them.
std::optional<Selection> spared_instances(const Model& model, const Term& term,
                                          const std::vector<bool>& intervened) {
  const std::span<const IndexColumn> columns =
      std::span(term.scope).last(term.has_child() ? term.row : term.scope.size());
  const auto is_cut = [&](VarId v) { return intervened[v]; };
  Selection rows;
  for_each_scope(columns, term.count, [&](std::size_t i, std::span<const VarId> variables) {
    const auto cut = std::ranges::find_if(variables, is_cut);
    if (cut == variables.end()) {
      rows.push_back(static_cast<std::uint32_t>(i));
    } else if (term.has_child() ? !std::ranges::all_of(variables, is_cut)
                                : term.kind != Term::Kind::confounded) {
      refuse_intervention(model, term, *cut);
    }
  });
  if (rows.size() == term.count) return std::nullopt;
  return rows;
}

}  // namespace

Term select_instances(const Term& term, const Selection& rows) {
  Term part = term;
  part.count = rows.size();
  for (IndexColumn& column : part.scope) column = select_rows(column, rows);
  if (term.tables) throw std::invalid_argument("a term with tables is taken whole");
  if (term.expression) {
    TermExpression expression = *term.expression;
    expression.instances = expression.instances.select(rows);
    part.expression = std::make_shared<const TermExpression>(std::move(expression));
  }
  return part;
}

Mutilation::Mutilation(const Model& model, const VarRanges& intervened) : model_(model) {
  if (intervened.empty()) return;
  std::vector<bool> flags(model.variable_count());
  for_each_variable(intervened, [&](VarId v) { flags[v] = true; });
  for (std::size_t t = 0; t < model.terms.size(); ++t) {
    const std::optional<Selection> rows = spared_instances(model, model.terms[t], flags);
    if (!rows) continue;
    changed_[t] =
        rows->empty() ? std::nullopt : std::optional(select_instances(model.terms[t], *rows));
  }
}

const Term* Mutilation::remainder(std::size_t position) const {
  const auto found = changed_.find(position);
  if (found == changed_.end()) return &model_.terms[position];
  return found->second ? &*found->second : nullptr;
}

Model Mutilation::model() const {
  Model mutilated = model_;
  mutilated.terms.clear();
  for (std::size_t t = 0; t < model_.terms.size(); ++t) {
    if (const Term* term = remainder(t)) mutilated.terms.push_back(*term);
  }
  return mutilated;
}

void add_conditions(Model& model, const Evidence& evidence) {
  for (const Condition& condition : evidence.conditions()) model.terms.push_back(*condition.term);
}

std::optional<Model> model_in_question(const Model& model, const SeparationQuestion& question,
                                       const Evidence& evidence) {
  const Evidence nothing;
  const Evidence& counted = question.given_observed ? evidence : nothing;
  VarRanges intervened = counted.intervened();
  for (const Target& target : question.intervened) intervened.push_back(model.range_of(target));
  if (intervened.empty() && counted.conditions().empty()) return std::nullopt;
  Model changed = Mutilation(model, intervened).model();
  add_conditions(changed, counted);
  return changed;
}

std::string describe_interventions(const Model& model, const Evidence& evidence) {
  std::vector<VarId> variables;
  for_each_variable(evidence.intervened(), [&](VarId v) { variables.push_back(v); });
  return fmt::format("do({})", list_some(variables.size(), [&](std::size_t i) {
                       return describe_observation(model, evidence, variables[i]);
                     }));
}

}  // namespace sepset
