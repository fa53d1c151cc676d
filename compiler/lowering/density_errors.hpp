#pragma once

#include "compiler/lowering/density.hpp"
#include "runtime/support/function_ref.hpp"

namespace sepset {

// Runs `solve`, and words its errors in the model's names: a continuous::Failure becomes a plain
// NoAnswer, and a continuous::Undefined an InputError. So does a count whose range cuts it short at
// the outcome's point.
continuous::Outcome in_model_terms(const Model& model, const LoweredDensity& lowered,
                                   const Context& context,
                                   FunctionRef<continuous::Outcome()> solve);

}  // namespace sepset
