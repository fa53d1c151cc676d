#include "compiler/api/effect.hpp"

#include <fmt/core.h>

#include "compiler/api/effect_cases.hpp"
#include "compiler/causality/adjustment.hpp"
#include "compiler/causality/identification.hpp"
#include "compiler/causality/instruments.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/independence/searches.hpp"
#include "compiler/limits.hpp"
#include "compiler/model/lookup.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/units.hpp"

namespace sepset {
namespace {

using causality::BackDoor;
using causality::Flags;
using causality::Nodes;

Nodes variable_set(const Model& model, const std::vector<Target>& targets) {
  Nodes variables;
  for_each_variable(ranges_of(model, targets), [&](VarId v) { variables.push_back(v); });
  return causality::as_set(std::move(variables));
}

std::string quote_some(const Model& model, const Nodes& variables) {
  return list_some(variables.size(),
                   [&](std::size_t i) { return "'" + model.name_of(variables[i]) + "'"; });
}

// The variables of the question, with the model's marks as defaults.
Effect read_question(const Model& model, const EffectQuestion& question) {
  const bool marked = question.exposures.empty() && question.outcomes.empty();
  Effect effect{marked ? model.marks.exposures : variable_set(model, question.exposures),
                marked ? model.marks.outcomes : variable_set(model, question.outcomes),
                causality::set_union(model.marks.latent, variable_set(model, question.unobserved))};
  if (effect.exposures.empty() || effect.outcomes.empty()) {
    throw InputError(
        fmt::format("the question has no {}", effect.exposures.empty() ? "exposure" : "outcome"),
        "name the exposure and then the outcome, unless the model marks both");
  }
  if (question.proposed) {
    effect.proposed = SetCheck{variable_set(model, *question.proposed)};
  } else if (marked && !model.marks.adjusted.empty()) {
    effect.proposed = SetCheck{model.marks.adjusted};
  }

  const Nodes proposed = effect.proposed ? effect.proposed->set : Nodes();
  const std::array<std::pair<const Nodes*, std::string_view>, 4> roles{
      {{&effect.exposures, "an exposure"},
       {&effect.outcomes, "an outcome"},
       {&proposed, "adjusted for"},
       {&effect.unobserved, "unobserved"}}};
  for (std::size_t a = 0; a < roles.size(); ++a) {
    for (std::size_t b = a + 1; b < roles.size(); ++b) {
      const Nodes both = causality::set_intersection(*roles[a].first, *roles[b].first);
      if (both.empty()) continue;
      throw InputError(fmt::format("'{}' is both {} and {}", model.name_of(both[0]),
                                   roles[a].second, roles[b].second),
                       model.marks.diagram ? "the marks in the file count too" : "");
    }
  }
  return effect;
}

// An undirected term, like a selected variable, is a condition on the whole population. It distorts
// whatever shares an ancestor with it. Returns those variables, which the question must stay clear
// of.
Flags find_distorted(const Model& model, const structure::Dag& whole, const Effect& effect) {
  using causality::ancestors_of;
  using causality::descendants_of;
  Nodes asked = causality::set_union(effect.exposures, effect.outcomes);
  if (effect.proposed) asked = causality::set_union(asked, effect.proposed->set);
  Nodes conditions = model.marks.selected;
  for (Index n = whole.first_term(); n < whole.size(); ++n) conditions.push_back(n);
  if (conditions.empty()) return Flags(whole.size());

  const auto relatives = [&](const Nodes& nodes) {
    return descendants_of(whole, causality::nodes_of(ancestors_of(whole, nodes)));
  };
  const Flags related = relatives(asked);
  const auto culprit = std::ranges::find_if(conditions, [&](Index n) { return related[n] != 0; });
  if (culprit == conditions.end()) return relatives(conditions);

  const Flags reached = relatives({*culprit});
  const std::string victim =
      model.name_of(*std::ranges::find_if(asked, [&](VarId v) { return reached[v] != 0; }));
  if (whole.is_variable(*culprit)) {
    throw NoAnswer(NoAnswer::Reason::unsupported,
                   fmt::format("the cases are selected by '{}', which bears on '{}'; effects "
                               "under selection are not supported",
                               model.name_of(*culprit), victim));
  }
  const auto scope = whole.parents(*culprit);
  const Location place = locate(model.terms[whole.origin(*culprit)].span);
  throw NoAnswer(
      NoAnswer::Reason::unsupported,
      fmt::format("an effect needs a directed graph, but the undirected term over {}{} "
                  "bears on '{}'",
                  quote_some(model, {scope.begin(), scope.end()}),
                  place.line == 0 ? "" : fmt::format(" at {}:{}", place.file, place.line), victim));
}

void check_set(const Model& model, const BackDoor& back_door, SetCheck& check) {
  for (const VarId v : check.set) {
    if (!back_door.forbids(v)) continue;
    (causality::holds(back_door.mediators(), v) ? check.mediators : check.descendants).push_back(v);
  }
  check.back_door =
      structure::explain_separation(model, back_door.graph(), back_door.roles(check.set));
}

// By adjustment wherever there is a set.
causality::Identification find_formula(const causality::Problem& problem, const BackDoor& back_door,
                                       const std::optional<Nodes>& set, const Context& context) {
  if (!back_door.has_causal_path()) {
    return {.estimand = causality::adjustment_formula({}, problem.outcomes, {})};
  }
  if (!set) return causality::identify(problem, context);
  return {.estimand = causality::adjustment_formula(problem.exposures, problem.outcomes, *set)};
}

// The same formula if the cases can evaluate it, or else one that avoids their faulty columns.
causality::Estimand suit_to_cases(const Program& program, causality::Problem problem,
                                  causality::Estimand estimand, const Flags& candidates,
                                  EffectCases& cases, Warnings& warnings) {
  Nodes faulty = estimand.variables();
  std::erase_if(faulty, [&](VarId v) { return !cases.fault(v); });
  if (faulty.empty()) return estimand;
  for (const VarId v : causality::nodes_of(candidates)) {
    if (problem.observed[v] != 0 && cases.fault(v)) problem.observed[v] = 0;
  }
  const BackDoor back_door(problem);
  std::optional<causality::Estimand> other =
      find_formula(problem, back_door, back_door.smallest_set(program.context()), program.context())
          .estimand;
  Diagnostic fault = *cases.fault(faulty[0]);
  const std::string names = quote_some(program.model(), faulty);
  if (!other) {
    fault.notes.push_back(
        fmt::format("the formula needs {}, and the usable columns allow no other", names));
    throw InputError(std::move(fault));
  }
  warnings.push_back(
      warning_at(fault.location, fmt::format("{}, so the formula does without {}", fault.message,
                                             faulty.size() == 1 ? "it" : names)));
  return std::move(*other);
}

// May replace the formula.
EffectTable apply_to_cases(const Program& program, const CaseTestOptions& options,
                           const causality::Problem& problem, const Nodes& chosen,
                           causality::Estimand& estimand, Warnings& warnings) {
  const Nodes required =
      causality::set_union(causality::set_union(problem.exposures, problem.outcomes), chosen);
  Flags candidates = causality::ancestors_of(problem.dag, required);
  for (Index n = 0; n < candidates.size(); ++n) candidates[n] &= problem.observed[n];
  EffectCases cases(program, options, problem, candidates);
  for (const VarId v : required) {
    if (cases.fault(v)) throw InputError(*cases.fault(v));
  }
  estimand = suit_to_cases(program, problem, std::move(estimand), candidates, cases, warnings);
  return cases.evaluate(estimand, warnings);
}

}  // namespace

Effect find_effect(const Program& program, const EffectQuestion& question, Warnings& warnings) {
  const MemoryAccount account;
  const Model& model = program.model();
  const Context& context = program.context();
  Effect effect = read_question(model, question);
  const std::size_t limit = question.limit.value_or(model.variable_count() > 1000 ? 100 : 1000);
  if (limit == 0) throw InputError("the limit on the lists is at least 1");
  if (!program.evidence().mentioned().empty() || !program.evidence().conditions().empty()) {
    warnings.push_back(warning_at(
        Span{}, "the model's evidence plays no part: this is the effect in the whole population"));
  }

  const structure::Dag whole(model, context);
  const Flags distorted = find_distorted(model, whole, effect);
  const structure::Dag dag = causality::causal_dag(model, whole);
  causality::Problem problem{dag, Flags(dag.size()), effect.exposures, effect.outcomes};
  for (VarId v = 0; v < dag.variables(); ++v) problem.observed[v] = distorted[v] == 0 ? 1 : 0;
  for (const VarId v : effect.unobserved) problem.observed[v] = 0;

  const BackDoor back_door(problem);
  effect.causal_path = back_door.has_causal_path();
  effect.adjustment = back_door.minimal_sets(limit, context);
  std::optional<Nodes> set;
  if (effect.adjustment.sets.empty()) {
    effect.obstacle = structure::explain_separation(model, back_door.graph(),
                                                    back_door.roles(back_door.canonical_set()));
  } else {
    set = effect.adjustment.sets[0];
  }
  if (effect.proposed) check_set(model, back_door, *effect.proposed);
  const bool chosen = effect.proposed && effect.proposed->valid() && effect.causal_path;
  if (chosen) set = effect.proposed->set;
  effect.instruments = causality::find_instruments(problem, limit, context);

  auto [hedge, estimand] = find_formula(problem, back_door, set, context);
  effect.hedge = std::move(hedge);
  if (!estimand) return effect;
  if (question.cases) {
    effect.table = apply_to_cases(program, *question.cases, problem, chosen ? *set : Nodes(),
                                  *estimand, warnings);
  }
  effect.formula = causality::estimand_text(*estimand, effect.exposures,
                                            [&](VarId v) { return model.name_of(v); });
  effect.arbitrary = estimand->arbitrary;
  return effect;
}

void require_whole_table(const Model& model, const Effect& effect) {
  if (effect.hedge) {
    throw NoAnswer(NoAnswer::Reason::unsupported,
                   fmt::format("the effect on {} is not identifiable, so no cases can give it",
                               quote_some(model, effect.outcomes)));
  }
  if (!effect.table) {
    throw NoAnswer(NoAnswer::Reason::too_large,
                   fmt::format("the formula is too long to evaluate; the limit is {} names",
                               format_count(limits::kEstimandNames)));
  }
  for (const EffectTable::Row& row : effect.table->rows) {
    if (!row.values.empty()) continue;
    throw NoAnswer(NoAnswer::Reason::unsupported,
                   fmt::format("the formula needs cases with {}, and there are none", row.lacking));
  }
}

}  // namespace sepset
