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

// The same, from what the normalizer's chains have seen.
std::vector<Doubt> find_extremes(const Likelihood& likelihood, const Surrogate& surrogate,
                                 const Context& context);

struct Boundaries {
  std::vector<Doubt> doubts;
  // The values with those spreads as large as costs next to nothing. There, rounding leaves the
  // other slopes clear enough for second derivatives.
  std::vector<double> inside;
};

// The spreads that are far below their natural `sizes`, where the objective is level. The ascent
// first resumes from any that it rises with: their slope there is too small to follow.
Boundaries find_boundaries(const Likelihood& likelihood, Ascent& ascent,
                           std::span<const double> sizes, Goal goal, const Context& context);

// The spreads that hidden states have fitted to a handful of points that happen to lie together.
std::vector<Doubt> find_spikes(const Likelihood& likelihood, std::span<const double> values,
                               const Context& context);

}  // namespace sepset::learning
