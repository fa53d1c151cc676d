#pragma once

#include "compiler/api/structure.hpp"
#include "runtime/learning/structure/graphs.hpp"

namespace sepset {

// What the options require and forbid among `nodes`. `ignored` are the other columns. Throws
// InputError for an edge that names no node, and for a contradiction.
structure::Constraints read_constraints(const LearnOptions& options,
                                        const std::vector<LearnedNetwork::Node>& nodes,
                                        const std::vector<std::string>& ignored);

}  // namespace sepset
