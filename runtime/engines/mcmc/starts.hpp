#pragma once

#include <vector>

#include "runtime/engines/mcmc/plan.hpp"

namespace sepset::continuous {

struct Starts {
  std::vector<Buffer<double>> points;    // per chain, with a finite energy
  std::vector<Buffer<double>> suspects;  // a few that were tried, where it is NaN
};

// Dispersed points. Every second is the mirror image of the one before, so that modes on either
// side of 0 are both found. Throws Failure or Undefined if it finds none.
Starts find_starts(const Density& density, const Unknowns& unknowns, std::size_t chains,
                   const Context& context);

// At most so many others, whose reals reach out as far as any number in the model. None if the user
// has given starts.
std::vector<Buffer<double>> far_starts(const Density& density, const Unknowns& unknowns,
                                       std::size_t count, const Context& context);

}  // namespace sepset::continuous
