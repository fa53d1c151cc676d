#pragma once

#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/support/context.hpp"

namespace sepset::semantics {

// Adds conditions to a layer of evidence. One that only restricts variables one at a time, as
// `age >= 3 and smoker` does, becomes their values and likelihoods, and so costs no more than they
// do. Any other is kept whole, and so is one that the layer contradicts.
void impose(std::vector<Condition> conditions, const Model& model, Evidence& layer,
            const Context& context);

}  // namespace sepset::semantics
