#pragma once

#include "compiler/estimation/readout.hpp"

namespace sepset {

// Reads the quantities off the marginals that `auto` gives. Values that are too rare for those to
// place, and yet large enough to matter, are then estimated by themselves as events.
Estimates estimate_with_rare_values(const Readout& readout, std::span<const Solution> solutions,
                                    double effort, const Context& context);

}  // namespace sepset
