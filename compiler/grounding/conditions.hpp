#pragma once

#include <optional>
#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/formula/bounds.hpp"
#include "runtime/support/context.hpp"

namespace sepset::semantics {

// Adds conditions to a layer of evidence. One that only restricts variables one at a time, as
// `age >= 3 and smoker` does, becomes their values and likelihoods, and so costs no more than they
// do. Any other is kept whole, and so is one that the layer contradicts. A part that compares a
// real or an int with a constant becomes a condition of its own.
void impose(std::vector<Condition> conditions, const Model& model, Evidence& layer,
            const Context& context);

// The interval (low, high] that a condition keeps its one real or int variable in, if that is all
// it says. An int is taken to be a count: its ends are whole and at least 0, or infinite.
std::optional<formula::Bounds> interval_of(const Term& condition, const Domain& domain);

}  // namespace sepset::semantics
