#pragma once

#include "compiler/causality/findings.hpp"
#include "compiler/causality/problem.hpp"

namespace sepset::causality {

// Z is an instrument given W (Pearl 2009, section 7.4.5) if neither descends from X or Y, and W
// separates Z from Y once X is taken out of the graph, but does not separate Z from X.
//
// Each W is the minimal separator that is nearest to Y. It serves whenever any set of ancestors of
// Z and Y does, and if the graph has an instrument at all, it has one of this kind (van der Zander,
// Textor and Liśkiewicz 2015). The search starts next to X, and ends after `limit` instruments.
Instruments find_instruments(const Problem& problem, std::size_t limit, const Context& context);

}  // namespace sepset::causality
