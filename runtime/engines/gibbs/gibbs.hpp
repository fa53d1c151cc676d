#pragma once

#include "runtime/options.hpp"
#include "runtime/recognition/lattice.hpp"
#include "runtime/task.hpp"

namespace sepset {

// Gibbs sampling (Geman and Geman 1984): each sweep draws every variable, or block of them, from
//   P(x_v = k | the rest) ~ exp(-energy(x with x_v = k)).
// Answers marginals, joint and sample.
Solution solve_gibbs(const FactorGraph& graph, const Task& task, const GibbsOptions& options,
                     const Context& context);

// Whether the graph is a lattice on which it turns to cluster moves, unless the chains are short.
bool gibbs_moves_clusters(const FactorGraph& graph, const Context& context);

// The two forms that it chooses between. The grid kernels give no value where they decline.
Solution general_gibbs(const FactorGraph& graph, const Task& task, const GibbsOptions& options,
                       const Context& context);
std::optional<Solution> grid_gibbs(const Lattice& lattice, const Task& task,
                                   const GibbsOptions& options, const Context& context);

// What chains on a grid may have beyond that.
struct GridMoves {
  std::span<const State> start;  // as FactorGraph::start
  bool clusters = false;         // a move of GridClusters before each sweep
};

std::optional<Solution> grid_gibbs_with(const GridMoves& moves, const Lattice& lattice,
                                        const Task& task, const GibbsOptions& options,
                                        const Context& context);

}  // namespace sepset
