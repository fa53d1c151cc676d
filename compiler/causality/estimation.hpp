#pragma once

#include "compiler/causality/estimand.hpp"
#include "compiler/causality/strata.hpp"

namespace sepset::causality {

using Setting = std::vector<std::pair<Node, Index>>;  // variables with their states

struct Estimate {
  std::vector<double> values;  // one for each outcome, or none if a stratum is lacking
  Setting lacking;
};

// The formula with the frequencies in place of the probabilities, for each setting of the exposures
// at each setting of the outcomes. A sum visits only the strata that occur. A probability whose
// condition does not occur is undefined, and so is all that it enters with a weight above 0.
// Arbitrary variables are averaged, by their frequency, over the states that leave it defined.
std::vector<Estimate> estimate(const Estimand& estimand, const Frequencies& frequencies,
                               std::span<const Setting> exposures,
                               std::span<const Setting> outcomes, const Context& context);

}  // namespace sepset::causality
