#include <fmt/core.h>

#include "runtime/dispatch/combine.hpp"
#include "runtime/dispatch/engines.hpp"
#include "runtime/dispatch/repetitions.hpp"
#include "runtime/graph/timeline.hpp"
#include "runtime/support/units.hpp"

namespace sepset {

Solution filter_stepwise(const FactorGraph& graph, const Task& task, const Engine& engine,
                         const Context& context) {
  const Timeline& timeline = *task.timeline;
  const Lists asked(timeline.steps, [&](auto add) {
    for_each_variable(task.targets, [&](VarId v) { add(timeline.asked_at[v], v); });
  });
  double runs = 0;
  for (Index step = 0; step < asked.size(); ++step) runs += asked[step].empty() ? 0 : 1;
  if (runs > 1 && runs * static_cast<double>(graph.factor_count()) > kMostRepeatedFactors) {
    throw NoAnswer(
        NoAnswer::Reason::too_large,
        fmt::format("{} filters by a run for each step, and {} runs on {} factors are "
                    "past the limit; {} takes one pass",
                    about(engine).name, format_count(runs),
                    format_count(static_cast<double>(graph.factor_count())), JtOptions::kName));
  }

  const std::vector<State> states = graph.cardinalities();
  std::vector<std::size_t> starts(states.size());
  std::size_t size = 0;
  for_each_variable(task.targets,
                    [&](VarId v) { starts[v] = std::exchange(size, size + states[v]); });
  Solution whole{.summary = {.engine = about(engine).name, .exact = true},
                 .probabilities = Buffer<double>(size)};
  Context quiet = context;
  quiet.progress = nullptr;
  for (Index step = 0; step < asked.size(); ++step) {
    if (asked[step].empty()) continue;
    context.throw_if_stopped();
    context.report("filtering", static_cast<double>(step) / asked.size());
    Task now;
    for (const VarId v : asked[step]) append_variable(now.targets, v);
    const Solution solved =
        run_engine(engine, graph_at(graph, timeline, step, now.targets), now, quiet.keyed(step));
    whole.summary = combine_summaries(whole.summary, solved.summary);
    const double* next = solved.probabilities.data();
    for (const VarId v : asked[step]) {
      std::copy_n(next, states[v], &whole.probabilities[starts[v]]);
      next += states[v];
    }
  }
  return whole;
}

}  // namespace sepset
