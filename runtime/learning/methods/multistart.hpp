#pragma once

#include "runtime/learning/methods/ascent.hpp"
#include "runtime/learning/methods/starts.hpp"

namespace sepset::learning {

// How many starts a likelihood is worth.
std::size_t usual_starts(const Likelihood& likelihood, const Starts& starts);

// An ascent without values gets the start of its number.
// Successive halving (Karnin, Koren and Somekh 2013): all ascents get a few passes, and then the
// best third twice as many. Leaves them in order of promise, the earliest first among equals, also
// after an exception.
void race(const Likelihood& likelihood, const Starts& starts, FitMethod method,
          std::vector<Ascent>& ascents, Goal goal, const Context& context);

}  // namespace sepset::learning
