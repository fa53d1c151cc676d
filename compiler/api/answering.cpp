#include "compiler/api/answering.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "compiler/api/composite.hpp"
#include "compiler/api/costly_terms.hpp"
#include "compiler/api/query_task.hpp"
#include "compiler/api/routing.hpp"
#include "compiler/api/stopwatch.hpp"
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

// Queries with one engine, on one graph. Those that need the same task solve it once.
std::vector<Answer> answer_together(const Model& model, const Evidence& evidence,
                                    const Lowered& lowered, std::span<const Query* const> queries,
                                    const Context& context) {
  std::vector<Answer> answers;
  if (is_composite(*queries[0]) || lacks_event(*queries[0], lowered)) {
    answers.push_back(answer_composite({model, evidence, *queries[0], context}, lowered));
    note_rounding(lowered, answers[0]);
    return answers;
  }
  std::vector<QueryTask> asked;
  std::vector<Task> tasks;
  std::vector<std::size_t> task_of;
  for (const Query* query : queries) {
    const Task& task =
        asked.emplace_back(Question{model, evidence, *query, context}, lowered).task();
    require_ability(query->engine, lowered.graph, task);
    const auto same = std::ranges::find(tasks, task);
    task_of.push_back(static_cast<std::size_t>(same - tasks.begin()));
    if (same == tasks.end()) tasks.push_back(task);
  }
  std::vector<Solution> solutions = solve(lowered.graph, tasks, queries[0]->engine, context);
  for (std::size_t i = 0; i < queries.size(); ++i) {
    Solution& solution = solutions[task_of[i]];
    const bool needed_again =
        std::find(task_of.begin() + i + 1, task_of.end(), task_of[i]) != task_of.end();
    answers.push_back(asked[i].answer(needed_again ? Solution(solution) : std::move(solution)));
    note_rounding(lowered, answers.back());
  }
  return answers;
}

// Removes and returns the first of `pending` and all that belong with it.
template <class Belong>
std::vector<const Query*> take_group(std::vector<const Query*>& pending, Belong belong) {
  std::vector<const Query*> group;
  const Query* leader = pending.front();
  std::erase_if(pending, [&](const Query* query) {
    if (query != leader && !belong(*leader, *query)) return false;
    group.push_back(query);
    return true;
  });
  return group;
}

// The queries of one graph. Each answer goes to `keep`, with its `failure` set if there is none.
void answer_on_one_graph(const Model& model, const Evidence& evidence,
                         std::vector<const Query*> pending, const Context& context, Stats& stats,
                         FunctionRef<void(const Query*, Answer)> keep) {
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
    while (!pending.empty()) {
      const std::vector<const Query*> group = take_group(pending, share_call);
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

bool share_graph(const Query& a, const Query& b) {
  return !a.event && !b.event && a.on.empty() && b.on.empty() && a.evidence == b.evidence;
}

// An engine that runs once per task is only given one, so that a failure costs no finished answer.
bool share_call(const Query& a, const Query& b) {
  const std::optional<Task::Kind> task = about(a.kind).task;
  return a.engine == b.engine && !is_composite(a) && !is_composite(b) &&
         (about(a.engine).shares_work ||
          (task == about(b.kind).task && a.targets == b.targets && task != Task::Kind::sample));
}

Answer failed_answer(const Query& query, const NoAnswer& error) {
  const auto* const costly = dynamic_cast<const TooCostly*>(&error);
  Diagnostic failure = costly != nullptr ? costly->diagnostic() : error_at(query.span, "");
  failure.message = fmt::format("query '{}' has no answer: {}", query.name, error.what());
  return {.name = query.name, .kind = query.kind, .failure = std::move(failure)};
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
    Answer answer{
        .name = query.name, .kind = query.kind, .summary = {.engine = "graph", .exact = true}};
    about(query.kind).finish({model, evidence, query, context}, answer);
    return answer;
  }
  const Question question{model, evidence, query, context};
  if (!involves_numbers(model, evidence, query)) return answer_finite(question, stats);
  return within_limit(context, [&] { return answer_routed(question, stats); });
}

std::vector<Answer> answer_queries(const Model& model, const Evidence& base,
                                   std::span<const Query> queries, const Context& context,
                                   Stats& stats) {
  const MemoryAccount account;
  std::vector<Answer> answers(queries.size());
  const auto keep = [&](const Query* query, Answer answer) {
    answers[query - queries.data()] = std::move(answer);
  };
  std::vector<const Query*> pending;
  for (const Query& query : queries) {
    if (about(query.kind).task && !involves_numbers(model, evidence_for(base, query), query)) {
      pending.push_back(&query);
      continue;
    }
    try {
      keep(&query, answer_query(model, base, query, context, stats));
    } catch (const NoAnswer& error) {
      if (!about(query.kind).task) throw;
      keep(&query, failed_answer(query, error));
    }
  }
  while (!pending.empty()) {
    const std::vector<const Query*> group = take_group(pending, share_graph);
    answer_on_one_graph(model, evidence_for(base, *group.front()), group, context, stats, keep);
  }
  return answers;
}

}  // namespace sepset
