#pragma once

#include "compiler/model/model.hpp"
#include "runtime/support/context.hpp"

namespace sepset {

// The formula of a term with one instance, at each joint state of its scope, the last variable
// fastest. NaN where it has no value.
Buffer<double> values_by_state(const Model& model, const Term& term, const Context& context);

}  // namespace sepset
