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
#include "runtime/dispatch/rivals.hpp"
#include "runtime/graph/components.hpp"
#include "runtime/support/memory.hpp"

namespace sepset {
namespace {

std::vector<Task> distinct_tasks(const Model& model, const Evidence& evidence,
                                 const Lowered& lowered, const QueryGroup& queries,
                                 const Context& context) {
  std::vector<QueryTask> asked;
  for (const Query* query : queries)
    asked.emplace_back(Question{model, evidence, *query, context}, lowered);
  std::vector<Task> tasks;
  for (const std::vector<std::size_t>& same : group_by_task(asked))
    tasks.push_back(asked[same[0]].task());
  return tasks;
}

// Whether the query is solved in one call with others, whose junction tree then answers it too.
bool shares_tree(const Question& question, const Lowered& lowered, std::span<const Query> all) {
  const auto& [model, evidence, query, context] = question;
  QueryGroup others;
  for (const Query& other : all) {
    if (about(other.kind).task && share_graph(query, other) && share_call(query, other))
      others.push_back(&other);
  }
  try {
    const std::vector<Task> tasks = distinct_tasks(model, evidence, lowered, others, context);
    if (tasks.size() < 2) return false;
    const PlanSummary plan = Plan(lowered.graph, tasks, context).describe();
    return plan.cost.fits && plan.reason != PlanSummary::Reason::rival_is_cheaper;
  } catch (const NoAnswer& error) {
    if (error.reason() != NoAnswer::Reason::too_large) throw;
    return false;
  }
}

QueryPlan with_blame(QueryPlan plan, const Question& question, const Lowered& lowered) {
  plan.rounding = rounding_in(question, lowered);
  if (plan.reason != PlanSummary::Reason::rival_is_cheaper && is_costly(plan.cost))
    plan.costly_terms = find_costly_terms(question, lowered);
  return plan;
}

// For queries with one evidence, which all ask for quantities or none of which does. Nothing unless
// they are exact together; what is wrong is then found for each alone.
std::optional<QueryPlan> plan_together(const Model& model, const Evidence& evidence,
                                       const QueryGroup& queries, const Context& context) {
  if (queries.size() < kManyQueries) return std::nullopt;
  try {
    const Lowered lowered = lower(model, evidence, {}, context);
    if (decide_feasibility(lowered.graph, kBriefElimination, context) == Verdict::impossible)
      return std::nullopt;
    QueryPlan plan{{}, has_loops(lowered.graph)};
    if (asks_for_quantities(*queries[0])) {
      const Query all =
          merge_quantities(queries, queries[0]->event ? Query::Kind::mean : queries[0]->kind);
      static_cast<PlanSummary&>(plan) =
          describe_quantities({model, evidence, all, context}, lowered);
    } else {
      const std::vector<Task> tasks = distinct_tasks(model, evidence, lowered, queries, context);
      static_cast<PlanSummary&>(plan) = Plan(lowered.graph, tasks, context).describe();
    }
    if (plan.reason == PlanSummary::Reason::elimination_fits && plan.engine == JtOptions::kName)
      return plan;
  } catch (const NoAnswer&) {
    context.throw_if_stopped();
  }
  return std::nullopt;
}

QueryPlan plan_finite(const Model& model, const Evidence& evidence, const Query& query,
                      std::span<const Query> all, const Context& context) {
  return explaining(model, evidence, context, [&] {
    const Lowered lowered = lower_for_answer(model, evidence, query, context);
    if (decide_feasibility(lowered.graph, kBriefElimination, context) == Verdict::impossible) {
      throw NoAnswer::impossible();
    }
    if (!lowered.gaussian_pairs.empty()) return QueryPlan{describe(lowered.gaussian_pairs), true};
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
    } else if (plan.reason == PlanSummary::Reason::elimination_fits) {
      plan.brief_search = searches_briefly(lowered.graph, asked.task(), plan.cost) &&
                          !shares_tree(question, lowered, all);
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

std::unordered_map<const Query*, QueryPlan> plan_in_bulk(const Program& program,
                                                         std::span<const Query> queries) {
  const MemoryAccount account;
  const Model& model = program.model();
  const Context& context = program.context();
  std::unordered_map<const Query*, QueryPlan> plans;
  std::vector<QueryGroup> groups = group_by_evidence(model, queries);
  // Only their joint tables show that the evidence of each is possible.
  QueryGroup conditioned;
  const std::optional<ExactCost> cost =
      answer_from_joints(model, program.evidence(), groups, context,
                         [&](const Query* query, const Answer&) { conditioned.push_back(query); });
  for (const Query* query : cost ? conditioned : QueryGroup()) {
    QueryPlan& plan = plans[query];
    plan.reason = PlanSummary::Reason::elimination_fits;
    plan.engine = JtOptions::kName;
    plan.cost = *cost;
  }
  for (const QueryGroup& group : groups) {
    if (group.size() < kManyQueries) continue;
    const Evidence evidence = evidence_for(program.evidence(), *group.front());
    const NumberTest numbers(model, evidence);
    QueryGroup tasks;
    QueryGroup with_engines;  // they share no tree with those
    QueryGroup means;
    QueryGroup summaries;
    for (const Query* query : group) {
      if (numbers.involved_in(*query)) continue;
      if (asks_for_quantities(*query)) {
        (query->kind == Query::Kind::summary ? summaries : means).push_back(query);
      } else if (share_graph(*query, *query) && !is_composite(*query)) {
        (query->engine == Engine(AutoOptions{}) ? tasks : with_engines).push_back(query);
      }
    }
    for (const QueryGroup* alike : {&tasks, &with_engines, &means, &summaries}) {
      const std::optional<QueryPlan> plan = plan_together(model, evidence, *alike, context);
      for (const Query* query : plan ? *alike : QueryGroup()) plans[query] = *plan;
    }
  }
  return plans;
}

}  // namespace sepset
