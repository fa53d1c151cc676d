// Graphs with terms on all pairs, which only mean field takes.
#include <fmt/format.h>

#include "runtime/dispatch/solve.hpp"
#include "runtime/engines/mean_field/mean_field.hpp"
#include "runtime/graph/prune.hpp"
#include "runtime/support/memory.hpp"

namespace sepset {

std::vector<Solution> solve(const FactorGraph& graph, std::span<const GaussianPairs> pairs,
                            std::span<const Task> tasks, const Engine& engine,
                            const Context& context) {
  const MemoryAccount account;
  const auto* const options = std::get_if<MeanFieldOptions>(&engine);
  std::vector<Solution> solutions;
  for (const Task& task : tasks) {
    VarRanges kept = task.targets;
    for (const GaussianPairs& term : pairs) kept.push_back(term.sites);
    solutions.push_back(dense_mean_field(prune_barren(graph, kept), pairs, task,
                                         options != nullptr ? *options : MeanFieldOptions(),
                                         context));
  }
  return solutions;
}

PlanSummary describe(std::span<const GaussianPairs> pairs) {
  PlanSummary plan{
      .reason = PlanSummary::Reason::too_large,
      .cost = {.entries = kInfinity, .bytes = kInfinity, .at_least = true, .fits = false},
      .engine = MeanFieldOptions::kName};
  for (const GaussianPairs& term : pairs) {
    plan.cost.width = std::max(plan.cost.width, static_cast<int>(term.sites.count) - 1);
    plan.structure.push_back(fmt::format(
        "a Gaussian kernel of {} feature{} on all pairs of {} sites", term.features.size(),
        term.features.size() == 1 ? "" : "s", fmt::join(term.shape, " x ")));
  }
  return plan;
}

}  // namespace sepset
