#pragma once

#include "runtime/graph/factor_graph.hpp"

namespace sepset::semantics {

// Where a plate over all pairs has mostly level tables, as from a matrix that is mostly 0, takes
// those factors out and returns their energy. The group may be left empty. One that could be part
// of a grid stays whole, and so do conditionals.
long double drop_constant_factors(FactorGroup& group, VarId variable_count);

}  // namespace sepset::semantics
