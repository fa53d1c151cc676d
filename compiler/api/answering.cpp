#include "compiler/api/answering.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "compiler/api/composite.hpp"
#include "compiler/api/costly_terms.hpp"
#include "compiler/api/query_task.hpp"
#include "compiler/api/routing.hpp"
#include "compiler/api/shared_runs.hpp"
#include "compiler/api/stopwatch.hpp"
#include "compiler/independence/graph_questions.hpp"
#include "runtime/dispatch/engines.hpp"
#include "runtime/dispatch/solve.hpp"
#include "runtime/support/function_ref.hpp"
#include "runtime/support/memory.hpp"

namespace sepset {
namespace {

Lowered timed_lower(const Model& model, const Evidence& evidence, const Query& query,
                    const Context& context, Stats& stats) {
  const Stopwatch watch(stats.compile_seconds);
  return lower_for_answer(model, evidence, query, context);
}

// Whoever names an exact engine wants an exact answer or none.
void refuse_rounding(const Question& question, const Lowered& lowered) {
  const EngineInfo& engine = about(question.query.engine);
  if (engine.family != EngineInfo::Family::exact || rounding_in(question, lowered) == 0) return;
  throw NoAnswer(NoAnswer::Reason::too_large,
                 fmt::format("{} is exact, and a sum of arbitrary numbers is past the limit of a "
                             "table unless it is rounded; use {}, which says by how much",
                             engine.name, AutoOptions::kName));
}

// Queries with one engine, on one graph. Those that need the same task solve it once.
std::vector<Answer> answer_together(const Model& model, const Evidence& evidence,
                                    const Lowered& lowered, std::span<const Query* const> queries,
                                    const Context& context) {
  for (const Query* query : queries) refuse_rounding({model, evidence, *query, context}, lowered);
  std::vector<Answer> answers;
  if (is_composite(*queries[0]) || lacks_event(*queries[0], lowered)) {
    answers.push_back(answer_composite({model, evidence, *queries[0], context}, lowered));
    note_rounding({model, evidence, *queries[0], context}, lowered, answers[0]);
    return answers;
  }
  std::vector<QueryTask> asked;
  for (const Query* query : queries) {
    asked.emplace_back(Question{model, evidence, *query, context}, lowered);
    require_ability(query->engine, lowered.graph, asked.back().task());
  }
  const std::vector<std::vector<std::size_t>> askers = group_by_task(asked);
  std::vector<Task> tasks;
  tasks.reserve(askers.size());
  for (const std::vector<std::size_t>& same : askers) tasks.push_back(asked[same[0]].task());
  const Engine& engine = queries[0]->engine;
  std::vector<Solution> solutions =
      lowered.gaussian_pairs.empty()
          ? solve(lowered.graph, tasks, engine, context)
          : solve(lowered.graph, lowered.gaussian_pairs, tasks, engine, context);
  answers.resize(queries.size());
  for (std::size_t t = 0; t < tasks.size(); ++t) {
    const std::size_t first = askers[t][0];
    for (const std::size_t i : std::span(askers[t]).subspan(1))
      answers[i] = asked[i].answer(solutions[t]);
    answers[first] = asked[first].answer(std::move(solutions[t]));
  }
  for (std::size_t i = 0; i < answers.size(); ++i)
    note_rounding({model, evidence, *queries[i], context}, lowered, answers[i]);
  return answers;
}

Answer answer_on_graph(const Model& model, const Query& query, GraphQuestions& graph) {
  Answer answer{
      .name = query.name, .kind = query.kind, .summary = {.engine = "graph", .exact = true}};
  if (query.kind == Query::Kind::separated) {
    answer.separation = graph.explain(query.separation, query.span);
    return answer;
  }
  for (const VarId v : graph.blanket(query.targets))
    answer.targets.push_back({model.declaration_of(v), v});
  return answer;
}

// The queries of one graph. Each answer goes to `keep`, with its `failure` set if there is none.
void answer_on_one_graph(const Model& model, const Evidence& evidence, const QueryGroup& pending,
                         const Context& context, Stats& stats, KeepAnswer keep) {
  std::optional<NoAnswer> explanation;  // once the evidence has proved impossible
  const auto fail = [&](const Query* query, const NoAnswer& error) {
    const bool impossible = error.reason() == NoAnswer::Reason::impossible;
    if (impossible && !explanation) explanation = explain_impossible(model, evidence, context);
    keep(query, failed_answer(*query, impossible ? *explanation : error));
  };
  // False if they are too large together, which says nothing of each alone.
  const auto settle = [&](const Lowered& lowered, std::span<const Query* const> group) {
    try {
      context.throw_if_stopped();
      std::vector<Answer> answers = within_limit(
          context, [&] { return answer_together(model, evidence, lowered, group, context); });
      for (std::size_t i = 0; i < group.size(); ++i) keep(group[i], std::move(answers[i]));
    } catch (const NoAnswer& error) {
      if (group.size() > 1 && error.reason() == NoAnswer::Reason::too_large) return false;
      const std::vector<CostlyTerm> terms =
          error.reason() == NoAnswer::Reason::too_large
              ? find_costly_terms({model, evidence, *group[0], context}, lowered)
              : std::vector<CostlyTerm>();
      if (!terms.empty()) fail(group[0], TooCostly(error, terms[0]));
      for (const Query* query : group.subspan(terms.empty() ? 0 : 1)) fail(query, error);
    }
    return true;
  };
  try {
    const Lowered lowered = within_limit(
        context, [&] { return timed_lower(model, evidence, *pending.front(), context, stats); });
    const Stopwatch watch(stats.inference_seconds);
    for (const QueryGroup& group : group_by_call(pending)) {
      if (settle(lowered, group)) continue;
      for (const Query* const& query : group) settle(lowered, {&query, 1});
    }
  } catch (const NoAnswer& error) {
    for (const Query* query : pending) fail(query, error);
  }
}

}  // namespace

Evidence evidence_for(const Evidence& base, const Query& query) {
  Evidence evidence = base;
  evidence.overlay(query.evidence);
  return evidence;
}

Answer failed_answer(const Query& query, const NoAnswer& error) {
  const auto* const costly = dynamic_cast<const TooCostly*>(&error);
  Diagnostic failure = costly != nullptr ? costly->diagnostic() : error_at(query.span, "");
  failure.message = fmt::format("query '{}' has no answer: {}", query.name, error.what());
  return {.name = query.name,
          .kind = query.kind,
          .failure = std::move(failure),
          .refusal = error.reason()};
}

Answer answer_finite(const Question& question, Stats& stats) {
  const Model& model = question.model;
  const Evidence& evidence = question.evidence;
  const Context& context = question.context;
  return explaining(model, evidence, context, [&] {
    const Lowered lowered = timed_lower(model, evidence, question.query, context, stats);
    const Stopwatch watch(stats.inference_seconds);
    return std::move(
        answer_together(model, evidence, lowered, std::array{&question.query}, context)[0]);
  });
}

Answer answer_query(const Model& model, const Evidence& base, const Query& query,
                    const Context& context, Stats& stats) {
  const MemoryAccount account;
  const Evidence evidence = evidence_for(base, query);
  if (!about(query.kind).task) {
    const Stopwatch watch(stats.inference_seconds);
    GraphQuestions graph(model, evidence, context);
    return answer_on_graph(model, query, graph);
  }
  const Question question{model, evidence, query, context};
  if (!involves_numbers(model, evidence, query)) return answer_finite(question, stats);
  return within_limit(context, [&] {
    const Route route = timed(stats.compile_seconds, [&] { return route_of(question); });
    return answer_by_route(question, route, stats);
  });
}

std::vector<Answer> answer_queries(const Model& model, const Evidence& base,
                                   std::span<const Query> queries, const Context& context,
                                   Stats& stats, std::size_t fewest_to_merge) {
  const MemoryAccount account;
  std::vector<Answer> answers(queries.size());
  const auto keep = [&](const Query* query, Answer answer) {
    answers[query - queries.data()] = std::move(answer);
  };
  std::vector<QueryGroup> groups = group_by_evidence(model, queries);
  timed(stats.inference_seconds, [&] {
    std::optional<GraphQuestions> graph;
    for (const Query& query : queries) {
      if (about(query.kind).task) continue;
      if (!graph) graph.emplace(model, base, context);
      keep(&query, answer_on_graph(model, query, *graph));
    }
    graph.reset();
    answer_from_joints(model, base, groups, context, keep);
  });
  for (const QueryGroup& group : groups) {
    const Evidence evidence = evidence_for(base, *group.front());
    const NumberTest numbers(model, evidence);
    QueryGroup finite;
    QueryGroup routed;
    for (const Query* query : group)
      (numbers.involved_in(*query) ? routed : finite).push_back(query);
    answer_with_numbers(model, evidence, routed, context, stats, keep);
    timed(stats.inference_seconds,
          [&] { answer_as_quantities(model, evidence, finite, fewest_to_merge, context, keep); });
    for (const QueryGroup& same : group_by_graph(model, finite))
      answer_on_one_graph(model, evidence, same, context, stats, keep);
  }
  return answers;
}

}  // namespace sepset
