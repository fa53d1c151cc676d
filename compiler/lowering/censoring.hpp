#pragma once

#include <memory>
#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/support/function_ref.hpp"

namespace sepset::semantics {

// The term to lower for each of the conditions. Those that keep an unobserved real or int within an
// interval become one energy over its parents, -ln P(interval | parents), in the place of the
// first; the others are then null. Throws Error for any other condition on such a variable.
std::vector<std::shared_ptr<const Term>> terms_of_conditions(const Model& model,
                                                             std::span<const Condition> conditions,
                                                             FunctionRef<bool(VarId)> is_observed);

}  // namespace sepset::semantics
