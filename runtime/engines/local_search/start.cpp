#include "runtime/engines/local_search/start.hpp"

#include <algorithm>

#include "runtime/reduced_graph/feasible.hpp"

namespace sepset::reduced {

void wish_for_start(const ReducedGraph& graph, std::span<const State> start,
                    std::span<State> states, std::span<float> urgency) {
  for (VarId v = 0; v < std::min(start.size(), states.size()); ++v) {
    if (start[v] == kFree || urgency[v] < 0 || graph.unary_of(v)[start[v]] == kInfinity) continue;
    states[v] = start[v];
    urgency[v] = 2 * static_cast<float>(graph.states(v));  // the search divides by the states left
  }
}

std::vector<State> first_state(const ReducedGraph& graph, const SharedBuffer<State>& start,
                               const Context& context, double effort) {
  context.require_memory(40.0 * graph.variable_count(), "local search");
  std::vector<State> states = graph.unary_minimum();
  std::vector<float> urgency(start ? states.size() : 0);
  if (start) wish_for_start(graph, *start, states, urgency);
  make_feasible(graph, states, context, {.urgency = urgency, .effort = effort});
  return states;
}

}  // namespace sepset::reduced
