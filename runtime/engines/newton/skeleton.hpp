#pragma once

#include <optional>

#include "runtime/density/density.hpp"

namespace sepset::continuous::newton {

// Angles that are compared around a loop have a local minimum for each number of whole turns, and a
// descent from 0 keeps the number that it starts with. The terms along a spanning tree have no such
// minima, and theirs is a good start: for a pose graph, it is dead reckoning.
//
// The density with only those terms; no value if it has no angles or no loops. A node of the tree
// is a position in all the arrays of one length, such as x[i], y[i] and heading[i].
std::optional<Density> skeleton_of(const Density& density);

}  // namespace sepset::continuous::newton
