#include "compiler/api/routing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/api/continuous_query.hpp"
#include "compiler/api/default_targets.hpp"
#include "compiler/api/finite_covariance.hpp"
#include "compiler/api/stopwatch.hpp"
#include "compiler/estimation/derived_numbers.hpp"
#include "compiler/limits.hpp"
#include "compiler/lowering/relevance.hpp"
#include "runtime/dispatch/engines.hpp"
#include "runtime/dispatch/feasibility.hpp"
#include "runtime/support/units.hpp"

namespace sepset {
namespace {

using semantics::reads_hidden_number;

bool holds_numbers(const Variable& variable) {
  return variable.domain.kind() >= Domain::Kind::real;
}

bool is_for_numbers(const Engine& engine) { return about(engine).answers.empty(); }

bool gives_rows(const Query& query) {
  return about(query.kind).setting == QueryKind::Setting::count;
}

// Whether test(term) holds for one of the terms that make up the quantity.
template <class Test>
bool any_term(const Quantity& quantity, Test test) {
  return std::ranges::any_of(quantity.elements, test, &Quantity::Elements::term) ||
         std::ranges::any_of(quantity.sums,
                             [&](const auto& sum) { return std::ranges::any_of(sum, test); });
}

// The same for the query's event and quantities.
template <class Test>
bool any_term(const Query& query, Test test) {
  return (query.event && test(*query.event)) ||
         std::ranges::any_of(query.quantities, [&](const auto& q) { return any_term(*q, test); });
}

std::size_t count_elements(const Model& model, const Query& query) {
  std::size_t count = 0;
  for (const auto& quantity : query.quantities) count += quantity->size();
  if (!query.quantities.empty()) return count;
  for (const Target& target : query.targets) count += model.range_of(target).count;
  return count;
}

void require_small_covariance(const Model& model, const Query& query, std::size_t limit) {
  const std::size_t rows = count_elements(model, query);
  if (query.kind != Query::Kind::covariance || rows <= limit) return;
  throw NoAnswer(NoAnswer::Reason::too_large,
                 fmt::format("a covariance of {} numbers is past the limit of {}{}; ask for a "
                             "slice, or for their summary",
                             format_count(rows), format_count(limit),
                             limit == limits::kCovariance ? "" : " for finite variables"));
}

// Without definitions, this much is plain at a glance, also in a megapixel.
bool plainly_needs_density(const Model& model, const Evidence& evidence, const Query& query) {
  if (std::ranges::any_of(model.terms, semantics::defines_number)) return false;
  const auto is_hidden = [&](const Target& target) {
    const Variable& variable = model.variables[target.variable];
    return target.element ? semantics::is_hidden_number(model, evidence, *target.element)
                          : holds_numbers(variable) && variable.range.count > 0 &&
                                !evidence.wholly_observed(variable);
  };
  return std::ranges::any_of(query.targets, is_hidden) ||
         std::ranges::any_of(model.terms, [&](const Term& term) {
           return !term.has_child() && reads_hidden_number(model, evidence, term);
         });
}

// Writes the definitions into all that the query asks about.
void write_in(const semantics::FinitePart& part, Route& route) {
  Query& query = route.query;
  const Model& model = part.model();
  if (query.event) query.event = std::make_shared<const Term>(part.written_in(*query.event));
  for (auto& quantity : query.quantities)
    quantity = std::make_shared<const Quantity>(part.written_in(*quantity));
  const auto is_number = [&](const Target& t) {
    return holds_numbers(model.variables[t.variable]);
  };
  const bool by_quantities =
      query.quantities.empty() &&
      about(query.kind).arguments == QueryKind::Arguments::numeric_targets &&
      (query.kind == Query::Kind::covariance || std::ranges::any_of(query.targets, is_number));
  for (const Target& target : query.targets) {
    const auto quantity = [&] { return part.written_in(semantics::as_quantity(model, target)); };
    if (by_quantities) query.quantities.push_back(std::make_shared<const Quantity>(quantity()));
    if (gives_rows(query) && is_number(target)) route.derived.push_back(quantity());
  }
}

// Calls visit(v) for each variable that the term mentions.
template <class Visit>
void for_each_mention(const Term& term, Visit visit) {
  for_each_scope(term.scope, term.count, [&](std::size_t, std::span<const VarId> scope) {
    std::ranges::for_each(scope, visit);
  });
}

// Nothing if the query itself still reads a hidden number.
std::optional<VarRanges> variables_asked(const semantics::FinitePart& part, const Route& route) {
  const Model& model = part.model();
  VarRanges asked;
  const auto reads_hidden = [&](const Term& term) {
    if (reads_hidden_number(model, part.evidence(), term)) return true;
    for_each_mention(term, [&](VarId v) { append_variable(asked, v); });
    return false;
  };
  const auto is_open = [&](const Quantity& quantity) { return any_term(quantity, reads_hidden); };
  if (any_term(route.query, reads_hidden) || std::ranges::any_of(route.derived, is_open))
    return std::nullopt;
  for (const std::vector<Target>* list : {&route.query.targets, &route.query.about}) {
    for (const Target& target : *list) {
      const bool finite = model.variables[target.variable].domain.finite();
      if (finite) asked.push_back(model.range_of(target));
      if (!finite && route.query.kind == Query::Kind::filtered) return std::nullopt;
    }
  }
  return asked;
}

Answer answer_on_part(const Route& route, const Context& context, Stats& stats) {
  const Model& model = route.part->model();
  const Evidence& evidence = route.part->evidence();
  if (route.query.kind == Query::Kind::covariance)
    return finite_covariance({model, evidence, route.query, context}, stats);
  const Query query = finite_query(route);
  Answer answer = answer_finite({model, evidence, query, context}, stats);
  if (route.derived.empty()) return answer;
  if (query.kind == Query::Kind::log_z) {
    answer = {.name = answer.name,
              .kind = route.query.kind,
              .summary = answer.summary,
              .rounding = answer.rounding,
              .count = route.query.kind == Query::Kind::sample ? route.query.count : 1,
              .value = 0 - answer.value};
  }
  const Stopwatch watch(stats.inference_seconds);
  std::size_t finite = count_elements(model, route.query);
  for (const Quantity& quantity : route.derived) finite -= quantity.size();
  derive_numbers({model, evidence, query, context}, route.derived, finite, answer);
  answer.targets = route.query.targets;
  return answer;
}

}  // namespace

NumberTest::NumberTest(const Model& model, const Evidence& evidence)
    : model_(model),
      evidence_(evidence),
      has_numbers_(std::ranges::any_of(model.variables, holds_numbers)) {
  if (!has_numbers_) return;
  const auto reads = [&](const Term& term) { return reads_hidden_number(model, evidence, term); };
  always_ =
      std::ranges::any_of(
          model.terms, [&](const Term& t) { return semantics::defines_number(t) || reads(t); }) ||
      std::ranges::any_of(evidence.conditions(), [&](const Condition& condition) {
        return reads(*condition.term) && !semantics::censors(model, *condition.term);
      });
}

bool NumberTest::involved_in(const Query& query) const {
  if (always_ || query.kind == Query::Kind::covariance || is_for_numbers(query.engine)) return true;
  if (!has_numbers_) return false;
  return std::ranges::any_of(
             query.targets,
             [&](const Target& t) { return holds_numbers(model_.variables[t.variable]); }) ||
         any_term(query,
                  [&](const Term& t) { return reads_hidden_number(model_, evidence_, t); }) ||
         (query.targets.empty() && query.quantities.empty() &&
          !default_numbers(model_, evidence_, query.kind).empty());
}

bool involves_numbers(const Model& model, const Evidence& evidence, const Query& query) {
  return NumberTest(model, evidence).involved_in(query);
}

Route route_of(const Question& question) {
  const auto& [model, evidence, asked, context] = question;
  require_numbers(model, evidence, context);
  require_fitted(model);
  Route whole{.query = asked};
  if (asked.quantities.empty()) whole.query.targets = targets_or_default(model, evidence, asked);
  require_small_covariance(model, whole.query, limits::kCovariance);
  if (is_for_numbers(asked.engine)) {
    if (std::ranges::any_of(model.variables, holds_numbers)) return whole;
    throw NoAnswer(NoAnswer::Reason::unsupported,
                   fmt::format("{} is for hidden numbers, and this model has only finite domains; "
                               "use {}",
                               about(asked.engine).name, AutoOptions::kName));
  }
  if (plainly_needs_density(model, evidence, whole.query)) return whole;

  Route route{semantics::FinitePart(model, evidence), whole.query};
  write_in(*route.part, route);
  const std::optional<VarRanges> variables = variables_asked(*route.part, route);
  if (!variables || !route.part->leave_out_hidden_numbers(*variables)) return whole;
  require_small_covariance(model, route.query, limits::kFiniteCovariance);
  return route;
}

Query finite_query(const Route& route) {
  const Model& model = route.part->model();
  Query query = route.query;
  if (query.kind == Query::Kind::covariance) query.kind = Query::Kind::mean;
  std::erase_if(query.targets,
                [&](const Target& t) { return holds_numbers(model.variables[t.variable]); });
  if (route.derived.empty()) return query;

  std::vector<bool> listed(model.variable_count());
  for (const Target& target : query.targets)
    for_each_variable({model.range_of(target)}, [&](VarId v) { listed[v] = true; });
  for (const Quantity& quantity : route.derived) {
    for (const Quantity::Elements& elements : quantity.elements) {
      for_each_mention(elements.term, [&](VarId v) {
        if (listed[v] || !std::isnan(route.part->evidence().value(model.variable_of(v), v))) return;
        if (query.kind == Query::Kind::map) {
          throw NoAnswer(NoAnswer::Reason::unsupported,
                         fmt::format("a map of '{}' needs all that it is defined by among the "
                                     "targets, such as '{}'; or give it a finite domain",
                                     quantity.name, model.name_of(v)));
        }
        listed[v] = true;
        query.targets.push_back({model.declaration_of(v), v});
      });
    }
  }
  // With no state to find, only the evidence is left to weigh.
  if (query.targets.empty()) query = {.name = query.name, .kind = Query::Kind::log_z};
  return query;
}

double rounding_in(const Question& question, const Lowered& lowered) {
  using Level = semantics::Relevance::Level;
  if (lowered.roundings.empty()) return 0;
  const Model& model = question.model;
  const Query& query = question.query;
  semantics::Relevance relevance(model.terms, semantics::all_values(model, question.evidence));
  const auto ask = [&](VarId v) { relevance.raise(v, Level::asked); };
  const auto ask_scope = [&](const Term& term) {
    for_each_mention(term, ask);
    return false;
  };
  any_term(query, ask_scope);
  for (const Condition& condition : question.evidence.conditions()) ask_scope(*condition.term);
  for (const auto& likelihood : question.evidence.likelihoods()) ask(likelihood.first);
  for (const std::vector<Target>* list : {&query.targets, &query.about}) {
    for (const Target& target : *list) for_each_variable(VarRanges{model.range_of(target)}, ask);
  }
  const bool asks_all = query.targets.empty() && query.quantities.empty() && !query.event &&
                        query.kind != Query::Kind::log_z;
  double most = 0;
  for (const auto& [t, bound] : lowered.roundings) {
    bool matters = asks_all || t >= model.terms.size() || !model.terms[t].has_child();
    for (std::size_t i = 0; !matters && i < model.terms[t].count; ++i)
      matters = relevance[model.terms[t].scope.back()[i]] != Level::none;
    if (matters) most = std::max(most, bound);
  }
  return most;
}

void require_possible_states(const Question& question) {
  const Context& context = question.context;
  const auto is_finite = [](const Variable& variable) { return variable.domain.finite(); };
  if (std::ranges::none_of(question.model.variables, is_finite)) return;
  semantics::FinitePart part(question.model, question.evidence);
  part.leave_out_hidden_numbers({});
  try {
    const Lowered lowered = lower(part.model(), part.evidence(), {}, context);
    if (decide_feasibility(lowered.graph, kBriefElimination, context) != Verdict::impossible)
      return;
  } catch (const NoAnswer& error) {
    if (error.reason() != NoAnswer::Reason::impossible) return;
  } catch (const InputError&) {  // a condition may have lost the distribution of its variable
    return;
  }
  throw explain_impossible(part.model(), part.evidence(), context);
}

Answer answer_by_route(const Question& question, const Route& route, Stats& stats) {
  if (route.part) return answer_on_part(route, question.context, stats);
  try {
    return answer_continuous({question.model, question.evidence, route.query, question.context},
                             stats);
  } catch (const NoAnswer& error) {
    using enum NoAnswer::Reason;
    if (error.reason() == impossible || error.reason() == none_found)
      require_possible_states(question);
    throw;
  }
}

}  // namespace sepset
