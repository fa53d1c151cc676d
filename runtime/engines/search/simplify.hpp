#pragma once

#include <optional>

#include "runtime/engines/search/subproblem.hpp"

// Steps that make a graph smaller and keep an optimum. Each takes a state x of positive weight, and
// gives the subproblem a state that is no worse. No value if there is too little to gain.
namespace sepset::search {

// Drops the states that the zeros rule out, and those that another state of the same variable
// matches whatever the rest may be (dead-end elimination; Goldstein 1994).
std::optional<Subproblem> drop_states(const ReducedGraph& graph, States& x, double most_work,
                                      Meter& meter);

// Eliminates variables whose message is no larger than the tables that it replaces.
std::optional<Subproblem> drop_variables(const ReducedGraph& graph, const States& x, Meter& meter);

}  // namespace sepset::search
