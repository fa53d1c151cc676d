#pragma once

#include <memory>
#include <vector>

#include "compiler/model/evidence.hpp"
#include "compiler/model/model.hpp"
#include "runtime/support/function_ref.hpp"

namespace sepset::semantics {

// The term to lower for each of the conditions. Those that keep an unobserved real or int within an
// interval become one energy over its parents, -ln P(interval | parents), in the place of the
// first; the others are then null. Throws Error for any other condition on such a variable.
std::vector<std::shared_ptr<const Term>> terms_of_conditions(const Model& model,
                                                             std::span<const Condition> conditions,
                                                             FunctionRef<bool(VarId)> is_observed);

// For a fit. An interval's probability can stand for a number only if no other evidence depends on
// that number. Throws Error if some does.
void require_censored_unread(const Model& model, const Evidence& evidence,
                             FunctionRef<bool(VarId)> is_observed);

}  // namespace sepset::semantics
