#pragma once

#include "runtime/learning/structure/graphs.hpp"
#include "runtime/learning/structure/scores.hpp"

namespace sepset::structure {

// The graph of highest likelihood in which no column has two parents (Chow and Liu 1968). Since
// constraints have a direction, it is found as a maximum branching (Edmonds 1967). `scores` are
// BIC.
ParentSets best_tree(Scores& scores, const Constraints& constraints, const Context& context);

}  // namespace sepset::structure
