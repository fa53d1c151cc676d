#include "runtime/dispatch/sums.hpp"

#include <algorithm>

#include "runtime/dispatch/easy_marginals.hpp"
#include "runtime/dispatch/huge_terms.hpp"
#include "runtime/dispatch/local_sums.hpp"
#include "runtime/engines/conditioning/conditioning.hpp"
#include "runtime/engines/importance/ancestral.hpp"
#include "runtime/engines/importance/importance.hpp"
#include "runtime/engines/importance/resampling.hpp"
#include "runtime/graph/prune.hpp"
#include "runtime/recognition/lattice.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset {
namespace {

// Whether even the narrowest join graph would leave too little work to sample with.
bool is_too_large(const FactorGraph& graph, double effort) {
  constexpr double kMostFactors = 1e5;
  constexpr double kMostEntries = 2e7;
  return static_cast<double>(graph.factor_count()) > kMostFactors * effort ||
         exact::table_entries(graph) > kMostEntries * effort;
}

// There the grid kernels answer in a small part of the time that any check would take. BP's error
// in ln Z grows with the area, so that is checked on larger grids than a marginal is. An event's
// own variable is no part of the grid.
bool is_image(const FactorGraph& graph, const Task& task, double effort, const Context& context) {
  const VarId most_checked = task.kind == Task::Kind::log_z ? 32768 : 2048;
  return effort <= 1 && graph.variable_count() > most_checked &&
         recognize_lattice(task.kind == Task::Kind::joint ? prune_barren(graph, {}) : graph,
                           context)
             .has_value();
}

bool stays_local(const FactorGraph& graph, const Task& task, double effort,
                 const Context& context) {
  return is_too_large(graph, effort) || is_image(graph, task, effort, context);
}

// Whether nearly all the terms that join variables only allow or forbid.
bool is_logical(const exact::LogModel& model) {
  std::size_t joining = 0;
  std::size_t soft = 0;
  for (Index f = 0; f < model.shape.edges.size(); ++f) {
    if (model.shape.edges[f].size() < 2) continue;
    ++joining;
    soft += std::ranges::any_of(model.table(f), [](double x) { return x < 0 && x > -kInfinity; });
  }
  return 10 * soft < joining;
}

// No value if it has no room, or is stopped.
std::optional<Solution> unless_refused(FunctionRef<std::optional<Solution>()> work) {
  try {
    return work();
  } catch (const NoAnswer& error) {
    if (error.reason() == NoAnswer::Reason::impossible) throw;
    return std::nullopt;
  }
}

// Exact if conditioning finishes, which gets most of the work only where sampling does badly.
std::optional<Solution> condition_or_sample(const FactorGraph& graph, const Task& task,
                                            const importance::Budget& budget, double& upper_bound,
                                            const Context& context) {
  constexpr double kOrderShare = 0.03;
  constexpr double kBriefShare = 0.04;
  constexpr double kLongShare = 0.65;
  const exact::Compact problem(graph, task, context);
  const exact::LogModel& model = problem.model();
  const bool logical = is_logical(model);
  std::optional<Solution> exact;
  if (logical) exact = condition_by_search(problem, kBriefShare * budget.work, context);
  if (exact) return exact;
  const std::vector<Index> order =
      exact::order_for_clusters(model.shape, kOrderShare * budget.work, context);
  exact = condition_on_cutset(problem, order, kBriefShare * budget.work, context);
  if (exact) return exact;
  // From here on there is an answer to give at a stop.
  importance::Portfolio samplers(problem, order, budget, context);
  const bool promising = samplers.try_briefly();
  exact = unless_refused([&] { return condition_on_cutset(problem, order, budget.work, context); });
  if (!exact && !promising && model.has_zeros && !(logical && samplers.try_again())) {
    const double work = (logical ? kLongShare : kBriefShare) * std::max(0.0, samplers.work_left());
    samplers.deduct(work);
    exact = unless_refused([&] { return condition_by_search(problem, work, context); });
  }
  if (exact) return exact;
  std::optional<Solution> sampled = samplers.finish();
  upper_bound = samplers.upper_bound();
  return sampled;
}

}  // namespace

Solution approximate_sums(const FactorGraph& whole, const Task& task, double effort,
                          const Context& context) {
  FactorGraph graph = prune_barren(whole, task.targets);
  const bool local = stays_local(graph, task, effort, context);
  if (!local) graph = harden_penalties(graph, context);
  std::optional<Solution> solution;
  if (!local && looks_easy(graph, task, effort, context)) {
    solution = unless_refused([&] { return checked_beliefs(graph, task, effort, context); });
    if (solution) return std::move(*solution);
  }
  const importance::Budget budget = importance::Budget{.offers_beliefs = true}.times(effort);
  double upper_bound = kInfinity;
  const auto sum = [&](const FactorGraph& on, const Task& asked, const importance::Budget& share) {
    return local ? std::nullopt : condition_or_sample(on, asked, share, upper_bound, context);
  };
  if (task.kind != Task::Kind::sample) {
    solution = unless_refused(
        [&] { return importance::estimate_sums(graph, task, budget, sum, context); });
    if (solution) return std::move(*solution);
  }
  solution = sum_locally(graph, task, effort, context);
  if (task.kind == Task::Kind::sample && !local && solution->summary.unsettled()) {
    std::optional<Solution> resampled = unless_refused(
        [&] { return importance::draw_by_resampling(graph, task, budget.work, context); });
    if (resampled) return std::move(*resampled);
  }
  if (solution->upper_bound) {
    solution->upper_bound = std::min(*solution->upper_bound, upper_bound);
    solution->log_z = std::min(solution->log_z, *solution->upper_bound);
  }
  return std::move(*solution);
}

std::string_view choose_for_sums(const FactorGraph& whole, const Task& task, double effort,
                                 const Context& context) {
  const FactorGraph graph = prune_barren(whole, task.targets);
  if (looks_easy(graph, task, effort, context)) return BpOptions::kName;
  if ((task.kind != Task::Kind::sample && !stays_local(graph, task, effort, context)) ||
      importance::can_sample_ancestrally(graph, task, effort * exact::kUsualWork, context)) {
    return ImportanceOptions::kName;
  }
  return first_local_engine(graph, task);
}

}  // namespace sepset
