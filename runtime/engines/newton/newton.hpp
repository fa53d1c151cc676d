#pragma once

#include "runtime/density/request.hpp"
#include "runtime/options.hpp"
#include "runtime/support/context.hpp"

namespace sepset::continuous {

// A local minimum of the energy, for a `map`, by damped Newton or Gauss-Newton steps.
Outcome solve_newton(const Density& density, const Request& request, const NewtonOptions& options,
                     const Context& context);

}  // namespace sepset::continuous
