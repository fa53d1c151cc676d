#pragma once

#include <optional>

#include "runtime/engines/mcmc/run.hpp"

namespace sepset::continuous {

// Chains that agree may all have missed a mode. This sends short chains from starts that are spread
// far wider, for about `work` nanoseconds. It returns a point of the weightiest place where one of
// them stays and the run has not been, unless that has no mass to speak of.
std::optional<Buffer<double>> find_missed_mode(const Job& job, const Planner& planner,
                                               const Run& run, double work);

}  // namespace sepset::continuous
