#pragma once

#include "runtime/engines/conditioning/clauses.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/random.hpp"

namespace sepset::conditioning {

// Weighted model counting (Sang, Bacchus, Beame, Kautz and Pitassi 2004). For one Boolean of a
// part,
//   Z(part) = sum over its two values of
//             (the weights of the literals that follow) * (Z of each connected part that is left)
// and each part's Z is cached. No value once `work` nanoseconds or the memory are spent. Throws
// NoAnswer if stopped.
std::optional<exact::Sums> count_models(const Clauses& formula, double work,
                                        const Context& context);

// The same search as a sampler that meets no dead end (Gogate and Dechter 2011). Where a large part
// has solutions under both values, one value is drawn, and its Z is divided by its chance. Small
// parts are counted. The result is the mean of the draws that `work` allows, if it allows one.
std::optional<exact::Sums> sample_models(const Clauses& formula, double work, Random random,
                                         const Context& context);

}  // namespace sepset::conditioning
