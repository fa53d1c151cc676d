#pragma once

#include "runtime/density/request.hpp"
#include "runtime/options.hpp"
#include "runtime/support/context.hpp"

namespace sepset::continuous {

// Gibbs sampling over blocks of any kind of variable, for any request but a map, log Z or a filter.
// Without `sweeps` it runs until it has converged or `effort` times the usual work is spent.
Outcome solve_mcmc(const Density& density, const Request& request, const GibbsOptions& options,
                   double effort, const Context& context);

}  // namespace sepset::continuous
