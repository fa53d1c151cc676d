#include <algorithm>

#include "runtime/dispatch/optimizers.hpp"
#include "runtime/dispatch/whole_tables.hpp"
#include "runtime/engines/exact/exact.hpp"
#include "runtime/engines/search/search.hpp"
#include "runtime/graph/prune.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset {
namespace {

// The free variables that are not targets.
struct NonTargets {
  std::size_t declared = 0;  // in some factor
  std::size_t noisy = 0;     // helpers in some factor
  double isolated_log_states = 0;
};

NonTargets find_non_targets(const FactorGraph& graph, const VarRanges& targets) {
  if (count_variables(targets) == graph.variable_count()) return {};
  enum Mark : std::uint8_t { kIsolated, kInFactor, kTarget };
  std::vector<Mark> marks(graph.variable_count(), kIsolated);
  for (const FactorGroup& group : graph.groups) {
    for_each_scope(group.scope, group.count, [&](std::size_t, std::span<const VarId> scope) {
      for (const VarId v : scope) marks[v] = kInFactor;
    });
  }
  for_each_variable(targets, [&](VarId v) { marks[v] = kTarget; });

  NonTargets left;
  for (const VariableBlock& block : graph.blocks) {
    for (VarId v = block.range.first; v < block.range.end(); ++v) {
      if (marks[v] == kTarget || graph.clamp_of(v) != kFree) continue;
      if (marks[v] == kIsolated) {
        left.isolated_log_states += std::log(block.cardinality);
      } else if (block.role == VariableBlock::Role::declared) {
        ++left.declared;
      } else if (block.role == VariableBlock::Role::noisy_helper) {
        ++left.noisy;
      }
    }
  }
  return left;
}

FactorGraph with_clamps(FactorGraph graph, const VarRanges& targets,
                        const std::vector<State>& states) {
  std::size_t next = 0;
  for_each_variable(targets, [&](VarId v) { graph.clamp(v, states[next++]); });
  return graph;
}

// Runs to the end even after a stop, since an answer with no energy is no answer.
double summed_energy(const FactorGraph& clamped, Context context) {
  context.deadline.reset();
  context.interrupted = nullptr;
  const Task task{.kind = Task::Kind::log_z};
  return -solve_jt(clamped, {&task, 1}, {}, context).front().log_z;
}

// The best state of every variable, by `minimize`, is only the start if some are to be summed out.
template <class Minimize>
Solution maximize(const FactorGraph& whole, const Task& task, double effort, const Context& context,
                  Minimize minimize) {
  const FactorGraph graph = prune_barren(whole, task.targets);
  if (!leaves_sums(graph, task.targets)) {
    return project_map(graph, task.targets, minimize(graph, effort), context);
  }
  Solution start = minimize(graph, effort / 2);
  try {
    start = project_map(graph, task.targets, std::move(start), context);
  } catch (const NoAnswer& error) {
    if (error.reason() != NoAnswer::Reason::too_large) throw;
    throw NoAnswer(error.reason(),
                   "summing out the variables that are not targets is past the memory limit; ask "
                   "for map() over all of them, or for mpm, which bp can answer");
  }
  start.summary = {.engine = with_search(start.summary.engine)};
  return search_marginal_map(graph, task.targets, std::move(start), effort, context);
}

// No value if it would take more than the search's work, or gives up.
std::optional<Solution> try_elimination(const FactorGraph& graph, const Task& task, double effort,
                                        const Context& context) {
  try {
    const Elimination elimination(graph, {&task, 1}, context);
    if (!elimination.cost().fits || elimination.cost().entries > effort * kSearchWork)
      return std::nullopt;
    Solution solution = std::move(elimination.solve(context).front());
    solution.summary.engine = SearchOptions::kName;
    return solution;
  } catch (const NoAnswer& error) {
    if (error.reason() == NoAnswer::Reason::impossible) throw;
    return std::nullopt;
  }
}

}  // namespace

std::size_t count_to_sum_out(const FactorGraph& graph, const VarRanges& targets) {
  return find_non_targets(graph, targets).declared;
}

bool leaves_sums(const FactorGraph& graph, const VarRanges& targets) {
  const NonTargets left = find_non_targets(graph, targets);
  return left.declared + left.noisy > 0;
}

Solution project_map(const FactorGraph& graph, const VarRanges& targets, Solution full,
                     const Context& context) {
  if (targets != VarRanges{{0, graph.variable_count()}}) {
    std::vector<State> states;
    states.reserve(count_variables(targets));
    for_each_variable(targets, [&](VarId v) { states.push_back(full.states[v]); });
    full.states = std::move(states);
  }
  const NonTargets left = find_non_targets(graph, targets);
  if (left.declared + left.noisy > 0) {
    full.energy = summed_energy(with_clamps(graph, targets, full.states), context);
    full.summary.exact = false;
    full.lower_bound.reset();
  } else {
    full.energy -= left.isolated_log_states;
    if (full.lower_bound) *full.lower_bound -= left.isolated_log_states;
  }
  return full;
}

std::vector<Solution> solve_search(const FactorGraph& graph, std::span<const Task> tasks,
                                   const SearchOptions& options, const Context& context) {
  const auto minimize = [&](const FactorGraph& pruned, double effort) {
    return search_from(pruned, {}, effort, context);
  };
  std::vector<Solution> solutions;
  for (const Task& task : tasks) {
    std::optional<Solution> solution;
    if (has_long_runs(graph) || leaves_sums(prune_barren(graph, task.targets), task.targets))
      solution = try_elimination(graph, task, options.effort, context);
    solutions.push_back(solution ? std::move(*solution)
                                 : maximize(graph, task, options.effort, context, minimize));
  }
  return solutions;
}

Solution optimize(const FactorGraph& whole, const Task& task, double effort,
                  const Context& context) {
  return maximize(whole, task, effort, context, [&](const FactorGraph& pruned, double share) {
    return minimize_energy(pruned, share, context);
  });
}

}  // namespace sepset
