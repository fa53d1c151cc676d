#pragma once

#include "runtime/reduced_graph/reduced_graph.hpp"
#include "runtime/support/random.hpp"

namespace sepset::reduced {

struct SearchHints {
  // Empty, or a number per variable. Those above 0 get their wish first; those below 0 are left as
  // they are, and must make up whole connected components.
  std::span<const float> urgency;
  std::uint64_t stream = 0;  // of random numbers
  double effort = 1;         // as a part of the full amount of work
};

// Changes `states` as little as it readily can to give them positive weight, by backtracking with
// arc consistency, conflict weights (Boussemart et al. 2004) and restarts, and where that is slow,
// by clause learning. Returns false, and changes nothing, once a fixed amount of work is spent or
// the context says to stop. Throws NoAnswer (impossible) if the search is exhausted.
bool try_make_feasible(const ReducedGraph& graph, std::vector<State>& states,
                       const Context& context, const SearchHints& hints = {});

// The same, but throws NoAnswer (none_found, stopped) in place of returning false.
void make_feasible(const ReducedGraph& graph, std::vector<State>& states, const Context& context,
                   const SearchHints& hints = {});

// A feasible state if one is quickly found, else empty. An engine's beliefs often guide the search
// far better, but they may come too late to be used.
std::vector<State> quick_witness(const ReducedGraph& graph, const Context& context);

// A start for local search: `preferred`, or if that is empty the unary minimum, made feasible.
std::vector<State> feasible_near(const ReducedGraph& graph, std::span<const State> preferred,
                                 const Context& context);

// The same for a graph that is not yet reduced. Throws NoAnswer: impossible where that is proven,
// else none_found.
inline std::vector<State> find_feasible(const FactorGraph& graph, std::span<const State> preferred,
                                        const Context& context) {
  return feasible_near(reduce(graph, context), preferred, context);
}

}  // namespace sepset::reduced
