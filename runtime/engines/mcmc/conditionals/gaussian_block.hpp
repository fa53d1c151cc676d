#pragma once

#include "runtime/engines/mcmc/conditionals/common.hpp"

namespace sepset::continuous::conditionals {

// An exact draw of reals in which the energy is jointly quadratic, given the rest. They are
// ascending. Null if that is far more work than to draw them one by one.
std::unique_ptr<Update> gaussian_block(TermIndex& index, std::span<const VarId> variables);

}  // namespace sepset::continuous::conditionals
