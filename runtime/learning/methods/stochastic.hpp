#pragma once

#include "runtime/learning/methods/ascent.hpp"

namespace sepset::learning {

// Stochastic approximation with persistent chains (Younes 1988): each round draws at the current
// point, and goes towards the top of the likelihood's surrogate there. Draws double whenever a step
// turns back. It has converged once the chains agree and steps are about a tenth of a standard
// error. Without `rounds` it stops at a fixed effort. The ascent's likelihood means nothing. Throws
// FitFailure.
void ascend_stochastically(Likelihood& likelihood, Ascent& ascent,
                           std::optional<std::size_t> rounds, bool may_settle,
                           const Context& context);

}  // namespace sepset::learning
