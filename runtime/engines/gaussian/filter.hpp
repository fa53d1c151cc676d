#pragma once

#include "runtime/engines/gaussian/posterior.hpp"

namespace sepset::continuous::gaussian {

// Per variable.
struct Moments {
  Buffer<double> means;
  Buffer<double> variances;
};

// Of each target, under the factors that have arrived by its step: an information filter, with
// messages from the future for the factors that are there from the start. The timeline lists the
// definitions and the outputs after the terms. There are no predictions,
// and all outputs are linear.
Moments filter(const Density& density, const Posterior& posterior, const Request& request,
               const Context& context);

}  // namespace sepset::continuous::gaussian
