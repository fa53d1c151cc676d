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
  constexpr double kShareOfRest = 0.25;
  const double work = budget.work;
  budget.work = kShareOfRest * work;
  const auto with_event = [&](State state) {
    FactorGraph given = graph;
    given.clamp(event, state);
    return given;
  };
  // An estimate of the whole may lack the event's own mode, so that is left to the exact engine.
  std::optional<Solution> rest =
      log_z_of(graph, budget, [](auto&&...) { return std::nullopt; }, context);
  const bool is_whole = rest.has_value();
  if (!is_whole) rest = log_z_of(with_event(1 - rare), budget, sum, context);
  if (!rest || (is_whole && rest->log_z == -kInfinity)) return std::nullopt;
  budget.work = rest->summary.exact ? work : work - budget.work;
  const std::optional<Solution> part = log_z_of(with_event(rare), budget, sum, context.keyed(1));
  if (!part || std::max(part->log_z, rest->log_z) == -kInfinity) return std::nullopt;
  const double p = is_whole ? std::min(1.0, std::exp(part->log_z - rest->log_z))
                            : 1 / (1 + std::exp(rest->log_z - part->log_z));
  Solution solution{.summary = (part->summary.exact ? rest : part)->summary,
                    .probabilities = Buffer<double>(2, 1 - p)};
  solution.probabilities[rare] = p;
  if (solution.summary.exact) return solution;
  const double in_ratio = std::hypot(error_of_log_z(*rest), error_of_log_z(*part));
  const double slope = is_whole ? p : p * (1 - p);  // of p, by the log of the ratio
  solution.summary.standard_error = std::min(0.5, slope * std::expm1(std::min(in_ratio, 700.0)));
  if (rest->summary.unsettled()) solution.summary.converged = false;
  return solution;
}

}  // namespace

std::optional<Solution> estimate_sums(const FactorGraph& graph, const Task& task,
                                      const Budget& budget, Summer sum, const Context& context) {
  constexpr double kRareBelow = 20;  // standard errors
  constexpr double kShareOfDirect = 0.4;
  constexpr double kWidestGap = 0.25;  // or a vague estimate would bear out any other
  std::optional<Solution> direct = sample_ancestrally(graph, task, budget, context);
  const bool is_ancestral = direct.has_value();
  Budget rest = budget;
  if (!is_ancestral) {
    const bool may_be_rare = task.kind == Task::Kind::joint && count_variables(task.targets) == 1;
    Budget first = budget;
    if (may_be_rare) first.work *= kShareOfDirect;
    direct = sum(graph, task, first);
    rest.work -= first.work;
  }
  if (!direct || !is_event(task, *direct) || direct->summary.stopped || direct->summary.exact)
    return direct;
  const State rare = direct->probabilities[1] < direct->probabilities[0] ? 1 : 0;
  const double error = direct->summary.standard_error.value_or(0);
  VarId event = 0;
  for_each_variable(task.targets, [&](VarId v) { event = v; });
  if (direct->probabilities[rare] > kRareBelow * error || graph.clamp_of(event) != kFree)
    return direct;
  std::optional<Solution> weighed = weigh_event(graph, event, rare, rest, sum, context);
  if (weighed && weighed->summary.exact) return weighed;
  // The direct draws are a check on it, and also limit its error.
  const double gap =
      weighed ? std::abs(weighed->probabilities[rare] - direct->probabilities[rare]) : kInfinity;
  if (gap < std::min(5 * error, kWidestGap)) {
    weighed->summary.standard_error =
        std::min(*weighed->summary.standard_error, std::hypot(error, gap));
    return weighed;
  }
  // They disagree, or the direct draws have no spread to check it by. Samplers that fail fall
  // short, so the higher is the one to believe, but in doubt.
  const bool in_doubt = !is_ancestral && (weighed || error == 0);
  const bool higher = weighed && weighed->probabilities[rare] > direct->probabilities[rare];
  Solution& chosen = in_doubt && higher ? *weighed : *direct;
  if (in_doubt) {
    const double spread = std::max(chosen.summary.standard_error.value_or(0), gap);
    chosen.summary.converged = false;
    chosen.summary.standard_error = spread > 0 ? std::min(0.5, spread) : 0.5;
  }
  chosen.summary.stopped = context.should_stop();
  return std::move(chosen);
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
