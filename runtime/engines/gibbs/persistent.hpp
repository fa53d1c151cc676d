#pragma once

#include <span>
#include <vector>

#include "runtime/graph/factor_graph.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/function_ref.hpp"

namespace sepset {

// Carries one Gibbs chain on from `states`, or from a random start if that is empty: `skipped`
// draws, and then `draws` that `visit` sees. On the grid kernels a draw is several sweeps, which
// cost about as much as looking at it. Throws NoAnswer if it is stopped.
void continue_gibbs(const FactorGraph& graph, std::vector<State>& states, std::size_t skipped,
                    std::size_t draws, FunctionRef<void(std::span<const State>)> visit,
                    const Context& context);

}  // namespace sepset
