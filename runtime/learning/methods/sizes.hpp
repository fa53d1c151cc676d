#pragma once

#include "runtime/learning/methods/case_sample.hpp"
#include "runtime/support/context.hpp"

namespace sepset::learning {

// The order of magnitude of each number of the parameters, by dimensional analysis: what is added
// is of one size, an observed number's size is its spread, and an energy's is 1. It is 1 where that
// does not decide.
std::vector<double> natural_sizes(const Problem& problem, const CaseSample& sample,
                                  const Context& context);

}  // namespace sepset::learning
