#include "runtime/engines/conditioning/conditioning.hpp"

#include <fmt/core.h>

#include "runtime/elimination/join_graph/join_graph.hpp"
#include "runtime/engines/conditioning/counter.hpp"
#include "runtime/engines/conditioning/cutset.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

std::optional<Solution> conditioned(const exact::Compact& problem,
                                    const std::optional<exact::Sums>& sums) {
  if (!sums) return std::nullopt;
  if (sums->log_z == -kInfinity) throw NoAnswer::impossible();
  return Solution{.summary = {.engine = ConditioningOptions::kName, .exact = true},
                  .probabilities = problem.probabilities(sums->cells),
                  .log_z = sums->log_z};
}

}  // namespace

std::optional<Solution> condition_on_cutset(const exact::Compact& problem,
                                            std::span<const Index> order, double work,
                                            const Context& context) {
  return conditioned(problem, conditioning::sum_over_cutset(problem.model(), problem.cells(), order,
                                                            work, context));
}

std::optional<Solution> condition_by_search(const exact::Compact& problem, double work,
                                            const Context& context) {
  const auto formula = conditioning::encode(problem.model(), problem.cells(), work, context);
  if (!formula) return std::nullopt;
  return conditioned(problem, conditioning::count_models(*formula, work, context));
}

Solution solve_conditioning(const FactorGraph& graph, const Task& task,
                            const ConditioningOptions& options, const Context& context) {
  const double work = options.effort * exact::kUsualWork;
  const exact::Compact problem(graph, task, context);
  const std::vector<Index> order =
      exact::order_for_clusters(problem.model().shape, work / 8, context);
  std::optional<Solution> solution = condition_on_cutset(problem, order, work, context);
  if (!solution) solution = condition_by_search(problem, work, context);
  if (solution) return std::move(*solution);
  throw NoAnswer(
      NoAnswer::Reason::too_large,
      fmt::format("conditioning did not finish with an effort of {}; raise that or {}, or "
                  "use {}, which may approximate",
                  options.effort, vocabulary().memory, AutoOptions::kName));
}

}  // namespace sepset
