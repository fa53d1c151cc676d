#include "runtime/engines/local_search/icm.hpp"

#include "runtime/engines/local_search/start.hpp"
#include "runtime/reduced_graph/feasible.hpp"
#include "runtime/reduced_graph/moves.hpp"

namespace sepset {

bool polish(const FactorGraph& graph, std::vector<State>& states, const Context& context) {
  const reduced::ReducedGraph model = reduced::reduce(graph, context);
  states = states.empty() ? reduced::first_state(model, graph.start, context)
                          : reduced::feasible_near(model, states, context);
  return reduced::descend(model, reduced::Moves(model, {}), states, context);
}

Solution solve_icm(const FactorGraph& graph, const Task& /*task*/, const IcmOptions& /*options*/,
                   const Context& context) {
  Solution solution;
  const bool done = polish(graph, solution.states, context);
  solution.summary = {.engine = IcmOptions::kName, .stopped = !done, .converged = done};
  solution.energy = energy_of(graph, solution.states);
  return solution;
}

}  // namespace sepset
