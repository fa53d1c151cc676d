#pragma once

#include "compiler/model/model.hpp"

namespace sepset::semantics {

// Throws Error where a term jumps as a parameter changes: in an index, a rounding or a condition.
// Its derivative would be 0 nearly everywhere, and a fit would stay at its start. Kinks are fine.
void require_smooth(const Model& model, const Term& term);

}  // namespace sepset::semantics
