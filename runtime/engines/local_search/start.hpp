#pragma once

#include "runtime/reduced_graph/reduced_graph.hpp"

namespace sepset::reduced {

// FactorGraph::start, or nothing.
inline std::span<const State> start_of(const FactorGraph& graph) {
  return graph.start ? *graph.start : std::span<const State>();
}

// Writes FactorGraph::start over `states`, and gives those variables an `urgency` (SearchHints) by
// which the others, such as helpers, give way to them. An urgency below 0 stays, with its state.
void wish_for_start(const ReducedGraph& graph, std::span<const State> start,
                    std::span<State> states, std::span<float> urgency);

// Where an optimizer begins: `start`, which may be null, with each variable that it leaves out at
// its unary minimum, made feasible.
std::vector<State> first_state(const ReducedGraph& graph, const SharedBuffer<State>& start,
                               const Context& context, double effort = 1);

}  // namespace sepset::reduced
