#include "compiler/api/query_plan.hpp"

#include <algorithm>

#include "compiler/api/answering.hpp"
#include "compiler/api/composite.hpp"
#include "compiler/api/continuous_query.hpp"
#include "compiler/api/costly_terms.hpp"
#include "compiler/api/query_task.hpp"
#include "compiler/api/routing.hpp"
#include "runtime/dispatch/feasibility.hpp"
#include "runtime/dispatch/plan.hpp"
#include "runtime/graph/components.hpp"
#include "runtime/support/memory.hpp"

namespace sepset {
namespace {

// Whether the query is solved in one call with others, whose junction tree then answers it too.
bool shares_tree(const Question& question, const Lowered& lowered, std::span<const Query> all) {
  const auto& [model, evidence, query, context] = question;
  std::vector<Task> tasks;
  try {
    for (const Query& other : all) {
      if (!about(other.kind).task || !share_graph(query, other) || !share_call(query, other))
        continue;
      const Task task = QueryTask({model, evidence, other, context}, lowered).task();
      if (std::ranges::count(tasks, task) == 0) tasks.push_back(task);
    }
    return tasks.size() > 1 && Plan(lowered.graph, tasks, context).describe().cost.fits;
  } catch (const NoAnswer& error) {
    if (error.reason() != NoAnswer::Reason::too_large) throw;
    return false;
  }
}

QueryPlan with_blame(QueryPlan plan, const Question& question, const Lowered& lowered) {
  if (plan.reason != PlanSummary::Reason::rival_is_cheaper && is_costly(plan.cost))
    plan.costly_terms = find_costly_terms(question, lowered);
  return plan;
}

QueryPlan plan_finite(const Model& model, const Evidence& evidence, const Query& query,
                      std::span<const Query> all, const Context& context) {
  return explaining(model, evidence, context, [&] {
    const Lowered lowered = lower_for_answer(model, evidence, query, context);
    if (decide_feasibility(lowered.graph, kBriefElimination, context) == Verdict::impossible) {
      throw NoAnswer::impossible();
    }
    const Query answered = lacks_event(query, lowered) ? as_mean_of_event(query) : query;
    const Question question{model, evidence, answered, context};
    if (!answered.quantities.empty()) {
      return with_blame({describe_quantities(question, lowered), has_loops(lowered.graph)},
                        question, lowered);
    }
    const QueryTask asked(question, lowered);
    const auto* const automatic = std::get_if<AutoOptions>(&query.engine);
    const AutoOptions options = automatic != nullptr ? *automatic : AutoOptions{};
    QueryPlan plan{Plan(lowered.graph, {&asked.task(), 1}, context, options).describe(),
                   has_loops(lowered.graph)};
    if (plan.reason == PlanSummary::Reason::rival_is_cheaper && plan.cost.fits &&
        shares_tree(question, lowered, all)) {
      plan.reason = PlanSummary::Reason::elimination_fits;
      plan.engine = JtOptions::kName;
    }
    return with_blame(std::move(plan), question, lowered);
  });
}

}  // namespace

QueryPlan plan_query(const Program& program, const Query& query, std::span<const Query> all) {
  const MemoryAccount account;
  const Model& model = program.model();
  const Context& context = program.context();
  const Evidence evidence = evidence_for(program.evidence(), query);
  Query automatic = query;
  if (!std::holds_alternative<AutoOptions>(query.engine)) automatic.engine = {};
  if (!involves_numbers(model, evidence, automatic))
    return plan_finite(model, evidence, query, all, context);
  const Route route = route_of({model, evidence, automatic, context});
  if (route.part)
    return plan_finite(route.part->model(), route.part->evidence(), finite_query(route), {},
                       context);
  const Question question{model, evidence, route.query, context};
  require_possible_states(question);
  return plan_continuous(question);
}

}  // namespace sepset
