#include "runtime/engines/importance/importance.hpp"

#include <algorithm>

#include "runtime/engines/exact/exact.hpp"
#include "runtime/engines/importance/ancestral.hpp"

namespace sepset {
namespace importance {
namespace {

bool is_narrow(const FactorGraph& graph, double work, const Context& context) {
  const Task task{.kind = Task::Kind::log_z};
  const ExactCost cost = estimate_exact(graph, {&task, 1}, context);
  return cost.fits && cost.entries <= work;
}

// -inf if the graph is impossible.
std::optional<Solution> log_z_of(const FactorGraph& graph, const Budget& budget, Summer sum,
                                 const Context& context) {
  const Task task{.kind = Task::Kind::log_z};
  try {
    if (!is_narrow(graph, budget.work, context)) return sum(graph, task, budget);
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

// P(event = rare) = Z(event = rare) / Z. An estimate of Z may lack the event's own mode, so unless
// Z is exact, it is the sum of an estimate for each state.
std::optional<Solution> weigh_event(const FactorGraph& graph, VarId event, State rare,
                                    Budget budget, Summer sum, const Context& context) {
  constexpr double kShareOfRest = 0.25;
  const auto given = [&](State state) {
    FactorGraph clamped = graph;
    clamped.clamp(event, state);
    return clamped;
  };
  Budget share = budget;
  share.work *= kShareOfRest;
  bool whole = false;
  attempt([&] { whole = is_narrow(graph, share.work, context); });
  const std::optional<Solution> base =
      log_z_of(whole ? graph : given(1 - rare), share, sum, context);
  if (!base) return std::nullopt;
  if (!base->summary.exact) budget.work -= share.work;
  const std::optional<Solution> part = log_z_of(given(rare), budget, sum, context.keyed(1));
  if (!part) return std::nullopt;
  const double log_z = whole ? base->log_z : exact::log_sum(base->log_z, part->log_z);
  if (log_z == -kInfinity) return std::nullopt;
  const double p = std::min(1.0, std::exp(part->log_z - log_z));
  Solution solution{.summary = (part->summary.exact ? base : part)->summary,
                    .probabilities = Buffer<double>(2, 1 - p)};
  solution.probabilities[rare] = p;
  if (solution.summary.exact) return solution;
  const double in_ratio = std::hypot(error_of_log_z(*base), error_of_log_z(*part));
  const double slope = whole ? p : p * (1 - p);  // of p, by the log of the ratio
  solution.summary.standard_error = std::min(0.5, slope * std::expm1(std::min(in_ratio, 700.0)));
  if (base->summary.unsettled()) solution.summary.converged = false;
  return solution;
}

// The counted draws are a check on the weighed estimate, and limit its error. Independent draws
// need no check themselves. Other samplers fall short when they fail, so of two that disagree the
// higher is the one to believe, but in doubt.
Solution reconcile(Solution counted, bool independent, std::optional<Solution> weighed,
                   State rare) {
  constexpr double kWidestGap = 0.25;  // or a vague count would bear out anything
  if (weighed && weighed->summary.exact) return std::move(*weighed);
  const double error = counted.summary.standard_error.value_or(0);
  const double excess =
      weighed ? weighed->probabilities[rare] - counted.probabilities[rare] : -kInfinity;
  if (std::abs(excess) < std::min(5 * error, kWidestGap)) {
    std::optional<double>& own = weighed->summary.standard_error;
    own = std::min(*own, std::hypot(error, excess));
    return std::move(*weighed);
  }
  if (independent || (!weighed && error > 0)) return counted;
  Solution chosen = std::move(excess > 0 ? *weighed : counted);
  const double spread = std::max(chosen.summary.standard_error.value_or(0), std::abs(excess));
  chosen.summary.converged = false;
  chosen.summary.standard_error = spread > 0 ? std::min(0.5, spread) : 0.5;
  return chosen;
}

}  // namespace

std::optional<Solution> estimate_sums(const FactorGraph& graph, const Task& task,
                                      const Budget& budget, Summer sum, const Context& context) {
  constexpr double kRareBelow = 20;  // standard errors
  constexpr double kShareOfCounting = 0.4;
  const std::optional<VarId> event = event_of(graph, task);
  std::optional<Solution> counted = sample_ancestrally(graph, task, budget, context);
  const bool independent = counted.has_value();
  Budget rest = budget;
  if (!independent) {
    Budget first = budget;
    if (event) first.work *= kShareOfCounting;
    counted = sum(graph, task, first);
    rest.work -= first.work;
  }
  if (!counted || !event || counted->summary.stopped || counted->summary.exact) return counted;
  const State rare = counted->probabilities[1] < counted->probabilities[0] ? 1 : 0;
  if (counted->probabilities[rare] > kRareBelow * counted->summary.standard_error.value_or(0))
    return counted;
  Solution solution = reconcile(std::move(*counted), independent,
                                weigh_event(graph, *event, rare, rest, sum, context), rare);
  solution.summary.stopped = !solution.summary.exact && context.should_stop();
  return solution;
}

}  // namespace importance

Solution solve_importance(const FactorGraph& graph, const Task& task,
                          const ImportanceOptions& options, const Context& context) {
  return solve_importance_within(graph, task, {options}, context);
}

Solution solve_importance_within(const FactorGraph& graph, const Task& task,
                                 const importance::Budget& whole, const Context& context) {
  const auto sum = [&](const FactorGraph& on, const Task& asked, const importance::Budget& budget) {
    const exact::Compact problem(on, asked, context);
    const std::vector<Index> order =
        exact::order_for_clusters(problem.model().shape, budget.work / 32, context);
    return importance::Portfolio(problem, order, budget, context).finish();
  };
  std::optional<Solution> solution = importance::estimate_sums(graph, task, whole, sum, context);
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
