#pragma once

#include <vector>

#include "compiler/diagnostics/costly_term.hpp"
#include "compiler/lowering/lower.hpp"
#include "compiler/queries/kinds.hpp"

namespace sepset {

// Whether an exact answer is out of reach, or takes seconds.
bool is_costly(const ExactCost& cost);

// The statements of a known costly kind without which exact inference would be cheap: one if one
// will do, else a few. Nothing where the cost is that of the graph as a whole, as in an image.
std::vector<CostlyTerm> find_costly_terms(const Question& question, const Lowered& lowered);

}  // namespace sepset
