#pragma once

#include "runtime/dispatch/allowance.hpp"
#include "runtime/task.hpp"

namespace sepset::pairwise {

// What `auto` does for a pairwise model: a cut where that is exact, and else TRW-S and moves.
Solution minimize_pairwise(const FactorGraph& graph, const Model& model, Allowance allowance,
                           const Context& context);

}  // namespace sepset::pairwise
