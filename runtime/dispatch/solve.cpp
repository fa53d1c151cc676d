#include "runtime/dispatch/solve.hpp"

#include <algorithm>

#include "runtime/dispatch/engines.hpp"
#include "runtime/dispatch/huge_terms.hpp"
#include "runtime/dispatch/repetitions.hpp"
#include "runtime/engines/exact/forward.hpp"
#include "runtime/support/memory.hpp"

namespace sepset {
namespace {

// Filtering takes a call of its own. So does ranking, where an engine has to be run many times.
std::vector<Solution> run_tasks(const FactorGraph& graph, std::span<const Task> tasks,
                                const Engine& engine, const Context& context) {
  const EngineInfo& info = about(engine);
  const bool has_tree = std::holds_alternative<AutoOptions>(engine) ||
                        std::holds_alternative<JtOptions>(engine) ||
                        std::holds_alternative<VeOptions>(engine);
  const auto partitions = [&](const Task& task) {
    return task.ranks() && !has_tree && info.family != EngineInfo::Family::exact;
  };
  if (std::ranges::none_of(tasks, [&](const Task& t) { return t.timeline || partitions(t); }))
    return info.run(graph, tasks, engine, context);
  std::vector<Solution> solutions;
  for (const Task& task : tasks) {
    if (task.timeline && has_tree && !std::holds_alternative<VeOptions>(engine) &&
        !has_huge_terms(graph)) {
      if (std::optional<Solution> solution = filter_chain(graph, task, context)) {
        solutions.push_back(std::move(*solution));
        continue;
      }
    }
    const auto run = task.timeline && !has_tree ? filter_stepwise
                     : partitions(task)         ? rank_by_partitioning
                                                : nullptr;
    solutions.push_back(run != nullptr ? run(graph, task, engine, context)
                                       : run_engine(engine, graph, task, context));
  }
  return solutions;
}

}  // namespace

std::vector<Solution> solve(const FactorGraph& graph, std::span<const Task> tasks,
                            const Engine& engine, const Context& context) {
  const MemoryAccount account;
  for (const Task& task : tasks) require_ability(engine, graph, task, "this kind of task");
  std::vector<Solution> solutions = run_tasks(graph, tasks, engine, context);
  // `auto` has looked at each part by itself.
  if (about(engine).family == EngineInfo::Family::automatic) return solutions;
  return mark_rounded(std::move(solutions), graph, tasks, context);
}

}  // namespace sepset
