#pragma once

#include <string_view>
#include <vector>

#include "runtime/density/request.hpp"
#include "runtime/options.hpp"
#include "runtime/support/context.hpp"

namespace sepset::continuous {

// Gibbs sampling over blocks of any kind of variable, for any request but a map, log Z or a filter.
// Without `sweeps` it runs until it has converged or `effort` times the usual work is spent.
Outcome solve_mcmc(const Density& density, const Request& request, const GibbsOptions& options,
                   double effort, const Context& context);

struct SweepStep {
  std::string_view method;       // for people: "NUTS", "conjugate gamma"
  std::vector<VarId> variables;  // ascending
};

// The sweep that solve_mcmc tries first, with a step for each method. It may switch to another if
// that mixes badly. Throws Failure for what can be refused without sampling.
std::vector<SweepStep> describe_mcmc(const Density& density, const Context& context);

}  // namespace sepset::continuous
