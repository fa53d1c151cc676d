#pragma once

#include "runtime/learning/structure/graphs.hpp"
#include "runtime/learning/structure/scores.hpp"

namespace sepset::structure {

// Searches the orders of the columns, each of which takes its best parents among those before it
// (Teyssier and Koller 2005). One column at a time moves to its best place, as in BOSS (Andrews and
// others 2023); at an optimum a part of the graph is stirred, and the better of the two is kept.
//
// `start` obeys the constraints. `effort` scales the work. Stops early if the context says so.
ParentSets search_orders(Scores& scores, const Constraints& constraints, const ParentSets& start,
                         double effort, const Context& context);

}  // namespace sepset::structure
