#include "runtime/engines/importance/ancestral.hpp"

#include <algorithm>

#include "runtime/engines/exact/exact.hpp"
#include "runtime/engines/importance/likelihood_weighting.hpp"
#include "runtime/support/memory.hpp"

namespace sepset::importance {
namespace {

constexpr double kFewestDraws = 100;
constexpr double kFirstDraws = 4096;
constexpr double kRelativeError = 10;  // of an event, in units of Budget::cell_error

double work_of_draw(const FactorGraph& graph) {
  return 100 + 22 * static_cast<double>(graph.factor_count());
}

void count_draws(const Task& task, std::span<const State> states, std::span<const State> draws,
                 std::span<double> counts) {
  for (const State* next = draws.data(); next != draws.data() + draws.size();) {
    std::size_t at = 0;
    for_each_variable(task.targets, [&](VarId v) {
      if (task.kind == Task::Kind::joint) {
        at = at * states[v] + *next++;
      } else {
        ++counts[std::exchange(at, at + states[v]) + *next++];
      }
    });
    if (task.kind == Task::Kind::joint) ++counts[at];
  }
}

// The largest of one draw, as if each cell had been seen once more.
double largest_variance(std::span<const double> counts, double draws) {
  double variance = 0;
  for (const double count : counts) {
    variance = std::max(variance, (count + 1) * (draws - count + 1) / (draws + 2) / (draws + 2));
  }
  return variance;
}

// Replaces the marginal of each variable with a state that was seldom drawn, if weighted draws
// place that state better and agree on the others.
void weigh_rare_states(const FactorGraph& graph, const Task& task, double draws, double work,
                       std::span<double> marginals, const Context& context) {
  constexpr double kSeldom = 20;
  if (std::ranges::min(marginals) * draws >= kSeldom) return;
  const exact::Compact problem(graph, task, context);
  if (!LikelihoodWeighting::suits(problem.model())) return;
  const LikelihoodWeighting sampler(problem.model(), problem.cells(), context);
  if (!sampler.raises_any()) return;
  const std::optional<Estimate> estimate = sampler.estimate(work, Random(context.seed));
  if (!estimate || !estimate->balanced) return;
  const Buffer<double> weighed = problem.probabilities(estimate->cells);
  std::size_t first = 0;
  for_each_variable(task.targets, [&](VarId v) {
    const auto states = static_cast<std::size_t>(graph.block_of(v).cardinality);
    const std::span<double> counted = marginals.subspan(first, states);
    const double* const other = &weighed[std::exchange(first, first + states)];
    bool rare = false;
    bool agrees = true;
    for (std::size_t s = 0; s < states; ++s) {
      const double count = counted[s] * draws;
      rare = rare || (count < kSeldom && other[s] > 0);
      agrees = agrees && std::abs(other[s] * draws - count) < 4 * std::sqrt(count + 1);
    }
    if (rare && agrees) std::copy_n(other, states, counted.begin());
  });
}

}  // namespace

std::optional<VarId> event_of(const FactorGraph& graph, const Task& task) {
  std::optional<VarId> event;
  if (count_variables(task.targets) != 1) return event;
  for_each_variable(task.targets, [&](VarId v) {
    if (graph.block_of(v).cardinality == 2 && graph.clamp_of(v) == kFree) event = v;
  });
  return event;
}

bool can_sample_ancestrally(const FactorGraph& graph, const Task& task, double work,
                            const Context& context) {
  if (task.kind == Task::Kind::sample || count_variables(task.targets) == 0) return false;
  const auto is_directed = [](const FactorGroup& group) {
    return group.conditional && group.arity() > 1;
  };
  if (std::ranges::none_of(graph.groups, is_directed)) return false;
  if (kFewestDraws * work_of_draw(graph) > work) return false;
  const Task draws{.kind = Task::Kind::sample, .targets = task.targets};
  const ExactCost cost = estimate_exact(graph, {&draws, 1}, context);
  return cost.fits && cost.entries <= work / 64;
}

std::optional<Solution> sample_ancestrally(const FactorGraph& graph, const Task& task,
                                           const Budget& budget, const Context& context) {
  if (!can_sample_ancestrally(graph, task, budget.work, context)) return std::nullopt;
  const auto width = static_cast<double>(count_variables(task.targets));
  Task draws{.kind = Task::Kind::sample, .targets = task.targets};
  const std::vector<State> states = graph.cardinalities();
  const bool joint = task.kind == Task::Kind::joint;
  double cells = joint ? 1 : 0;
  for_each_variable(task.targets,
                    [&](VarId v) { cells = joint ? cells * states[v] : cells + states[v]; });
  context.require_memory(cells * sizeof(double), "the answer");
  Solution solution{.summary = {.engine = ImportanceOptions::kName, .sampled = true},
                    .probabilities = Buffer<double>(static_cast<std::size_t>(cells), 0.0)};
  Buffer<double>& counts = solution.probabilities;
  const double most = std::ceil(budget.work / work_of_draw(graph));
  const double at_once =
      std::floor(std::clamp(memory_left(context) / 4, 1.0, 0x1p26) / 4 / width) + 1;
  const bool is_event = event_of(graph, task).has_value();
  double done = 0;
  double wanted = static_cast<double>(budget.options.count.value_or(std::min(most, kFirstDraws)));
  for (; done < wanted; ++draws.stream) {
    draws.count =
        static_cast<std::size_t>(std::min({wanted - done, at_once, kFirstDraws + 3 * done}));
    try {
      count_draws(task, states, solve_jt(graph, {&draws, 1}, {}, context).front().states, counts);
    } catch (const NoAnswer& error) {
      if (error.reason() != NoAnswer::Reason::stopped || done == 0) throw;
      solution.summary.stopped = true;
      break;
    }
    done += static_cast<double>(draws.count);
    if (budget.options.count) continue;
    const double variance = largest_variance(counts, done);
    const double error =
        std::min(budget.cell_error, is_event ? kRelativeError * budget.cell_error * variance : 1);
    wanted = std::ceil(variance / error / error);
    if (is_event && wanted > 4 * most) break;
    wanted = std::min(wanted, most);
  }
  solution.summary.standard_error = std::sqrt(largest_variance(counts, done) / done);
  solution.summary.ess = done;
  for (double& count : counts) count /= done;
  if (joint || is_event) return solution;
  attempt([&] { weigh_rare_states(graph, task, done, budget.work / 16, counts, context); });
  return solution;
}

}  // namespace sepset::importance
