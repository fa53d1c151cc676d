#pragma once

#include "compiler/checking/session.hpp"
#include "compiler/evaluation/intervals.hpp"

// What is certain of a formula in all the instances, whatever the states and the parameters are.
namespace sepset::semantics {

Interval reach_of(const Session& session, const Space& instances, Scalar formula);

// False only if the formula is sure to have a value.
bool may_fail(const Session& session, const Space& instances, Scalar formula);

}  // namespace sepset::semantics
