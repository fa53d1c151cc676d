#pragma once

#include "runtime/learning/methods/ascent.hpp"

namespace sepset::learning {

// The parameters for which `reach`, the sums of Want::reach, is 0.
std::vector<Doubt> find_uninformed(std::span<const ParameterBlock> blocks,
                                   std::span<const double> reach);

// The numbers that went a long way for next to no gain, and stay out if they are sent further.
std::vector<Doubt> find_unbounded(const Likelihood& likelihood, const Ascent& ascent,
                                  std::span<const double> probe, std::span<const double> reach,
                                  const Context& context);

}  // namespace sepset::learning
