#include "runtime/engines/importance/importance.hpp"

#include <algorithm>

#include "runtime/engines/exact/exact.hpp"
#include "runtime/engines/importance/ancestral.hpp"

namespace sepset {
namespace importance {
namespace {

// -inf if the graph is impossible.
std::optional<Solution> log_z_of(const FactorGraph& graph, const Budget& budget, Summer sum,
                                 const Context& context) {
  const Task task{.kind = Task::Kind::log_z};
  try {
    const ExactCost cost = estimate_exact(graph, {&task, 1}, context);
    if (!cost.fits || cost.entries > budget.work) return sum(graph, task, budget);
    return std::move(solve_jt(graph, {&task, 1}, {}, context).front());
  } catch (const NoAnswer& error) {
    if (error.reason() != NoAnswer::Reason::impossible) return std::nullopt;
    return Solution{.summary = {.engine = JtOptions::kName, .exact = true}, .log_z = -kInfinity};
  }
}

double error_of_log_z(const Solution& solution) {
  const double reach = std::max(solution.upper_bound.value_or(solution.log_z) - solution.log_z,
                                solution.log_z - solution.lower_bound.value_or(solution.log_z));
  return solution.summary.standard_error.value_or(reach);
}

std::optional<Solution> weigh_event(const FactorGraph& graph, VarId event, State rare,
                                    Budget budget, Summer sum, const Context& context) {
  constexpr double kShareOfWhole = 0.25;
  const double work = budget.work;
  budget.work = kShareOfWhole * work;
  const std::optional<Solution> whole = log_z_of(graph, budget, sum, context);
  if (!whole || whole->log_z == -kInfinity) return std::nullopt;
  FactorGraph given = graph;
  given.clamp(event, rare);
  budget.work = whole->summary.exact ? work : work - budget.work;
  const std::optional<Solution> part = log_z_of(given, budget, sum, context.keyed(1));
  if (!part) return std::nullopt;
  const double p = std::min(1.0, std::exp(part->log_z - whole->log_z));
  Solution solution{.summary = (part->summary.exact ? whole : part)->summary,
                    .probabilities = Buffer<double>(2, 1 - p)};
  solution.probabilities[rare] = p;
  if (solution.summary.exact) return solution;
  const double in_ratio = std::hypot(error_of_log_z(*whole), error_of_log_z(*part));
  solution.summary.standard_error = std::min(0.5, p * std::expm1(std::min(in_ratio, 700.0)));
  if (whole->summary.unsettled()) solution.summary.converged = false;
  return solution;
}

}  // namespace

std::optional<Solution> estimate_sums(const FactorGraph& graph, const Task& task,
                                      const Budget& budget, Summer sum, const Context& context) {
  constexpr double kRareBelow = 20;  // standard errors
  constexpr double kShareOfDirect = 0.4;
  std::optional<Solution> direct = sample_ancestrally(graph, task, budget, context);
  Budget rest = budget;
  if (!direct) {
    const bool may_be_rare = task.kind == Task::Kind::joint && count_variables(task.targets) == 1;
    Budget first = budget;
    if (may_be_rare) first.work *= kShareOfDirect;
    direct = sum(graph, task, first);
    rest.work -= first.work;
  }
  if (!direct || !is_event(task, *direct) || direct->summary.stopped) return direct;
  const State rare = direct->probabilities[1] < direct->probabilities[0] ? 1 : 0;
  const double error = direct->summary.standard_error.value_or(0);
  VarId event = 0;
  for_each_variable(task.targets, [&](VarId v) { event = v; });
  if (direct->probabilities[rare] >= kRareBelow * error || graph.clamp_of(event) != kFree)
    return direct;
  std::optional<Solution> weighed = weigh_event(graph, event, rare, rest, sum, context);
  if (weighed && weighed->summary.exact) return weighed;
  // The direct draws are a check on it, and also limit its error.
  const double gap =
      weighed ? std::abs(weighed->probabilities[rare] - direct->probabilities[rare]) : kInfinity;
  if (gap < 5 * error) {
    weighed->summary.standard_error =
        std::min(*weighed->summary.standard_error, std::hypot(error, gap));
    return weighed;
  }
  direct->summary.stopped = context.should_stop();
  return direct;
}

}  // namespace importance

Solution solve_importance(const FactorGraph& graph, const Task& task,
                          const ImportanceOptions& options, const Context& context) {
  const auto sum = [&](const FactorGraph& on, const Task& asked, const importance::Budget& budget) {
    const exact::Compact problem(on, asked, context);
    const std::vector<Index> order =
        exact::order_for_clusters(problem.model().shape, budget.work / 32, context);
    return importance::Portfolio(problem, order, budget, context).finish();
  };
  std::optional<Solution> solution =
      importance::estimate_sums(graph, task, {options}, sum, context);
  if (!solution) {
    context.throw_if_stopped();
    throw NoAnswer(NoAnswer::Reason::none_found,
                   "none found: importance sampling met no state of positive weight, and did not "
                   "prove that the evidence is impossible; turn `require` into a finite `energy`");
  }
  solution->summary.engine = ImportanceOptions::kName;
  return std::move(*solution);
}

}  // namespace sepset
