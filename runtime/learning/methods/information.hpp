#pragma once

#include "runtime/learning/methods/ascent.hpp"

namespace sepset::learning {

// What the observed information, -d^2 ln L, says of an ascent's end.
struct Information {
  std::vector<double> standard_errors;  // as in Estimate
  std::vector<Doubt> unidentified;
};

// It comes from the counts where a table is wholly observed, and else from differences of the
// gradient, if those are affordable. The parameters in `doubts` are held. With `polish`, Newton's
// steps first finish the ascent or take it off a saddle, and have the last word on convergence.
Information observe_information(const Likelihood& likelihood, Ascent& ascent,
                                std::span<const Doubt> doubts, std::optional<Goal> polish,
                                const Context& context);

}  // namespace sepset::learning
