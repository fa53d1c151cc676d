#pragma once

#include "compiler/lowering/part.hpp"

namespace sepset::semantics {

// Adds a function of one long `any`, `all`, `min` or `max`, such as a label cost, whose items are
// of a few kinds and on one variable each. Its chain of helpers is made by the kind, where
// HelperChains would work through each item of each instance. False, with nothing added, otherwise.
bool add_long_extreme(Part& part);

}  // namespace sepset::semantics
