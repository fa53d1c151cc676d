#pragma once

#include <optional>

#include "compiler/causality/estimand.hpp"
#include "compiler/causality/findings.hpp"

namespace sepset::causality {

struct Identification {
  std::optional<Hedge> hedge;        // if and only if the effect is not identifiable
  std::optional<Estimand> estimand;  // otherwise, unless it is past limits::kEstimandNames
};

// The ID algorithm (Tian and Pearl 2002), which is complete (Shpitser and Pearl 2006). Let Q[S] be
// the distribution of S when all else is fixed, and D the ancestors of Y in the graph without X:
//   P(y | do(x)) = Σ_{D - Y} Π Q[C], over the districts C of D.
// A district is a largest set that hidden causes join. Q[T] gives Q of any ancestral subset of T,
// by a sum, and Q of any district of T, by the chain rule. Those steps reach each C, or a hedge.
Identification identify(const Problem& problem, const Context& context);

}  // namespace sepset::causality
