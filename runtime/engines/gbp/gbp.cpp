#include "runtime/engines/gbp/gbp.hpp"

#include "runtime/elimination/join_graph/propagation.hpp"
#include "runtime/engines/exact/reduction/compact.hpp"
#include "runtime/fixed_point.hpp"
#include "runtime/reduced_graph/feasible.hpp"

namespace sepset {

Solution solve_gbp(const FactorGraph& graph, const Task& task, const GbpOptions& options,
                   const Context& context) {
  constexpr std::size_t kIterations = 60;
  constexpr std::size_t kUndamped = 15;
  const exact::Compact problem(graph, task, context);
  const exact::LogModel& model = problem.model();
  const std::vector<Index> order =
      exact::order_for_clusters(model.shape, exact::kUsualWork / 32, context);
  const exact::JoinGraph clusters = choose_join_graph(
      model.shape, order, options.width, exact::kUsualWork / kIterations, context, true);
  exact::Propagation propagation(model, clusters, exact::Propagation::Rule::estimate, context);
  Solution solution{.summary = {.engine = GbpOptions::kName, .exact = true}};
  if (!clusters.is_exact()) {
    // Messages can settle where nothing is.
    if (model.has_zeros) reduced::find_feasible(graph, {}, context);
    FixedPointSettings settings = settings_of(options);
    settings.iterations = options.iterations.value_or(kIterations);
    std::size_t done = 0;
    const auto sweep = [&](double damping) -> std::optional<double> {
      if (done > 0 && context.should_stop()) return std::nullopt;
      const bool late = ++done > kUndamped && !options.damping;
      return propagation.iterate(late ? FixedPointSettings::kDefaultDamping : damping);
    };
    solution.summary = iterate_to_fixed_point(settings, GbpOptions::kName, sweep, context);
  }
  solution.log_z = propagation.value();
  if (task.kind == Task::Kind::marginals) {
    solution.probabilities = problem.probabilities(propagation.marginals(problem.cells()));
  }
  return solution;
}

}  // namespace sepset
