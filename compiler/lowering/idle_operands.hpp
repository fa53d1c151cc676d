#pragma once

#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/function_ref.hpp"

namespace sepset::semantics {

// A network is often given as a matrix that is mostly 0, so that `sum(link[i] * x)` or a NoisyOr
// mentions every variable and depends on a few. This gives the term's instances as terms without
// the addends that are always 0 and the factors that are always 1, and without the variables that
// only those mention. None if there is little to drop, or few of the variables are `hidden`.
std::vector<Term> without_idle_operands(const Term& term, FunctionRef<bool(VarId)> hidden,
                                        const Context& context);

}  // namespace sepset::semantics
