#pragma once

#include <span>

#include "runtime/engines/mcmc/conditionals/update.hpp"

// Updates that draw from full conditionals. They borrow the density. Each function is given hidden
// variables, ascending, and no two of the updates that it returns share one.
namespace sepset::continuous {

// For all of these finite variables and counts.
Updates discrete_updates(const Density& density, std::span<const VarId> variables,
                         const Context& context);

// For those of these numbers whose conditional has a closed form: Gaussian blocks, and the gamma,
// beta and Dirichlet families.
Updates conjugate_updates(const Density& density, std::span<const VarId> variables,
                          const Context& context);

// For all of these numbers, by slice sampling: each alone, and a plate's side by side.
Updates slice_updates(const Density& density, std::span<const VarId> variables,
                      const Context& context);

}  // namespace sepset::continuous
