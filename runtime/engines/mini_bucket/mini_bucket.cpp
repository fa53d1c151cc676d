#include "runtime/engines/mini_bucket/mini_bucket.hpp"

#include "runtime/elimination/join_graph/propagation.hpp"
#include "runtime/engines/exact/reduction/compact.hpp"
#include "runtime/reduced_graph/feasible.hpp"
#include "runtime/reduced_graph/moves.hpp"

namespace sepset {

Solution solve_mini_bucket(const FactorGraph& graph, const Task& task,
                           const MiniBucketOptions& options, const Context& context) {
  using Rule = exact::Propagation::Rule;
  constexpr std::size_t kIterations = 20;
  constexpr double kLeastGain = 1e-9;
  const bool maximizes = task.kind == Task::Kind::map;
  const exact::Compact problem(graph, task, context);
  const exact::LogModel& model = problem.model();
  const std::vector<Index> order =
      exact::order_for_clusters(model.shape, exact::kUsualWork / 32, context);
  const exact::JoinGraph clusters = choose_join_graph(model.shape, order, options.width,
                                                      exact::kUsualWork / 2 / kIterations, context);
  exact::Propagation propagation(model, clusters, maximizes ? Rule::maximum : Rule::bound, context);

  Summary summary{.engine = MiniBucketOptions::kName, .exact = clusters.is_exact()};
  double bound = propagation.value();
  std::vector<State> best = propagation.decode();
  double damping = 0;
  for (std::size_t done = 0; !summary.exact && done < options.iterations.value_or(kIterations);) {
    summary.stopped = context.should_stop();
    if (summary.stopped) break;
    const double gain = propagation.tighten(damping);
    summary.iterations = ++done;
    bound = std::min(bound, propagation.value());
    std::vector<State> states = propagation.decode();
    if (model.log_weight(states) >= model.log_weight(best)) best = std::move(states);
    if (std::abs(gain) < kLeastGain) break;
  }
  Solution solution{.summary = summary, .log_z = bound};
  if (!maximizes) {
    // A bound on Z is no proof that it is above 0.
    if (model.log_weight(best) == -kInfinity)
      reduced::find_feasible(graph, problem.states(best), context);
    solution.upper_bound = bound;
    return solution;
  }
  solution.states = problem.states(best);
  if (!summary.exact) {
    const reduced::ReducedGraph local = reduced::reduce(graph, context);
    solution.states = reduced::feasible_near(local, solution.states, context);
    reduced::descend(local, reduced::Moves(local, {}), solution.states, context);
  }
  solution.energy = energy_of(graph, solution.states);
  if (!summary.exact) solution.lower_bound = std::min(-bound, solution.energy);
  return solution;
}

}  // namespace sepset
