#pragma once

#include "runtime/learning/methods/ascent.hpp"

namespace sepset::learning {

// Stochastic approximation with persistent chains (Younes 1988): each round draws at the current
// point, and goes to the top of the likelihood's surrogate there. Draws double whenever a step
// turns back. It has converged once steps are about a tenth of a standard error. `goal` counts
// rounds, and the ascent's score means nothing.
void ascend_stochastically(Likelihood& likelihood, Ascent& ascent, Goal goal,
                           const Context& context);

}  // namespace sepset::learning
