#include "runtime/dispatch/rivals.hpp"

#include <algorithm>

#include "runtime/dispatch/feasibility.hpp"
#include "runtime/dispatch/huge_terms.hpp"
#include "runtime/dispatch/optimizers.hpp"
#include "runtime/dispatch/prices.hpp"
#include "runtime/engines/conditioning/conditioning.hpp"
#include "runtime/engines/exact/exact.hpp"
#include "runtime/engines/exact/reduction/domains.hpp"
#include "runtime/engines/graph_cuts/graph_cut.hpp"
#include "runtime/engines/search/search.hpp"
#include "runtime/graph/components.hpp"
#include "runtime/graph/prune.hpp"
#include "runtime/graph/sparse_tables.hpp"
#include "runtime/graph/sparsity.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset {
namespace {

constexpr double kNoticeable = 1e6;  // a price below this is not worth another engine
constexpr double kClearGain = 0.6;   // of a price, since they are rough

// The price if every table were a clique, as on a forest.
double least_price_of_elimination(const FactorGraph& graph, Task::Kind kind) {
  ExactCost cost;
  for (const FactorGroup& group : graph.groups)
    cost.entries += static_cast<double>(group.count) * static_cast<double>(group.tables.size);
  return price_of_elimination(graph, kind, cost);
}

bool cut_is_cheaper(const FactorGraph& graph, const Task& task, const Context& context) {
  const double to_beat = kNoticeable + price_of_cut(graph);
  if (least_price_of_elimination(graph, task.kind) > to_beat)
    return suits_graph_cut(graph, context);
  constexpr VarId kFewVariables = 16;  // no clique of theirs costs anything
  const auto is_binary = [](const VariableBlock& block) { return block.cardinality <= 2; };
  if (graph.variable_count() < kFewVariables || !std::ranges::all_of(graph.blocks, is_binary) ||
      !suits_graph_cut(graph, context))
    return false;
  const ExactCost cost = estimate_exact(graph, {&task, 1}, context);
  return price_of_elimination(graph, task.kind, cost) > to_beat;
}

// Whether nearly all the terms that join variables have zeros.
bool is_constrained(const FactorGraph& graph) {
  std::size_t joining = 0;
  std::size_t soft = 0;
  for (const FactorGroup& group : graph.groups) {
    if (group.arity() < 2) continue;
    joining += group.count;
    soft += exact::has_zeros(group) ? 0 : group.count;
  }
  return 10 * soft < joining;
}

bool has_springs(const FactorGraph& graph) {
  return std::ranges::any_of(graph.groups, [](const FactorGroup& group) {
    return group.tables.sparsity && group.tables.sparsity->line();
  });
}

double work_of_search(const Task& task, const ExactCost& elimination) {
  constexpr double kShare = 0.2;
  return std::min(kShare * price_of_elimination({}, task.kind, elimination), kSearchWork / 2);
}

}  // namespace

std::optional<Engine> cheaper_than_elimination(const FactorGraph& graph, const Task& task,
                                               const Context& context) {
  const bool maximizes = task.kind == Task::Kind::map;
  const bool sums = task.kind == Task::Kind::marginals || task.kind == Task::Kind::log_z;
  const bool springs = has_springs(graph);
  if (!(maximizes || sums) || task.ranks() || task.timeline ||
      (has_sparse_tables(graph) && !springs))
    return std::nullopt;
  const double least = least_price_of_elimination(graph, task.kind);
  const bool by_passes =
      springs || (least > kNoticeable &&
                  price_of_two_passes(graph, task.kind) < (maximizes ? 1 : kClearGain) * least);
  if (!by_passes && !maximizes) return std::nullopt;
  const FactorGraph pruned = prune_barren(graph, task.targets);
  if (maximizes && leaves_sums(pruned, task.targets)) return std::nullopt;
  // On a forest a cut is no faster, and far slower if the couplings are strong.
  if (by_passes && !has_loops(pruned) && !has_huge_terms(pruned)) return BpOptions{};
  if (maximizes && !springs && cut_is_cheaper(pruned, task, context)) return GraphCutOptions{};
  return std::nullopt;
}

bool beats_shared_tree(const FactorGraph& graph, std::span<const Task> tasks,
                       const Context& context) {
  return has_springs(graph) && std::ranges::all_of(tasks, [&](const Task& task) {
           return cheaper_than_elimination(graph, task, context).has_value();
         });
}

bool searches_briefly(const FactorGraph& graph, const Task& task, const ExactCost& elimination) {
  constexpr double kCostly = 1e8;  // with less, starting a search is much of its share
  if (price_of_elimination({}, task.kind, elimination) < kCostly || task.ranks() || task.timeline ||
      task.kind == Task::Kind::sample || elimination.width < 3)
    return false;
  const FactorGraph pruned = prune_barren(graph, task.targets);
  // Either search reads every table several times before it starts.
  if (has_sparse_tables(pruned) ||
      4 * least_price_of_elimination(pruned, task.kind) > work_of_search(task, elimination))
    return false;
  return task.kind == Task::Kind::map ? !leaves_sums(pruned, task.targets) : is_constrained(pruned);
}

std::optional<Solution> search_briefly(const FactorGraph& graph, const Task& task,
                                       const ExactCost& elimination, const Context& context) {
  if (!searches_briefly(graph, task, elimination)) return std::nullopt;
  const double work = work_of_search(task, elimination);
  try {
    if (task.kind == Task::Kind::map) return optimize(graph, task, work / kSearchWork, context);
    const FactorGraph pruned = prune_barren(graph, task.targets);
    return condition_by_search(exact::Compact(pruned, task, context), work, context);
  } catch (const NoAnswer& error) {
    if (error.reason() == NoAnswer::Reason::impossible) throw;
    return std::nullopt;
  }
}

}  // namespace sepset
