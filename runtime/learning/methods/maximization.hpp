#pragma once

#include "runtime/learning/likelihood/likelihood.hpp"

namespace sepset::learning {

// The M-step (Dempster, Laird and Rubin 1977) for the closed blocks, from the statistics of a pass
// at `values`: first the means by weighted least squares, and then all else given those (Meng and
// Rubin 1993). A parameter without statistics stays. Throws FitFailure where there is no maximum.
std::vector<double> maximize(const Likelihood& likelihood, std::span<const double> values,
                             Buffer<double> statistics);

}  // namespace sepset::learning
