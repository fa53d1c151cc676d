#pragma once

#include "compiler/evaluation/arena.hpp"
#include "runtime/learning/problem.hpp"
#include "runtime/support/context.hpp"

namespace sepset::semantics {

// Sets Factors::support if the tables are large, and have mostly one weight whatever the parameters
// are. It may rewrite the energy, in `arena`.
void find_support(learning::Factors& factors, const learning::Problem& problem, Arena& arena,
                  const Context& context);

}  // namespace sepset::semantics
