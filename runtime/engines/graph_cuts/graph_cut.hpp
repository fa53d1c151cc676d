#pragma once

#include "runtime/options.hpp"
#include "runtime/pairwise/model.hpp"
#include "runtime/task.hpp"

namespace sepset {

// The least energy of a binary pairwise model is the capacity of a minimum cut, up to a constant,
// if
//   E(0, 0) + E(1, 1) <= E(0, 1) + E(1, 0)
// on every edge (Kolmogorov and Zabih 2004). Wider terms are reduced to such edges. Where an edge
// is not submodular, roof duality may still decide every variable.
// Answers map, with a state of every variable. Throws NoAnswer (unsupported) for any other model.
Solution solve_graph_cut(const FactorGraph& graph, const Task& task, const GraphCutOptions& options,
                         const Context& context);

bool suits_graph_cut(const FactorGraph& graph, const Context& context);

namespace pairwise {

// Whether no node has more than two labels, and every edge is submodular.
bool is_cut(const Model& model);

// The minimum of a model for which is_cut() holds.
Incumbent minimum_cut(const Model& model, const Context& context);

}  // namespace pairwise
}  // namespace sepset
