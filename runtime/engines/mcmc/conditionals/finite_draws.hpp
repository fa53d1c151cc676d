#pragma once

#include "runtime/engines/mcmc/conditionals/common.hpp"

// Exact draws of finite variables, given all the others.
namespace sepset::continuous::conditionals {

// For variables of one array that share no instance. They are ascending.
std::unique_ptr<Update> label_draws(TermIndex& index, std::span<const VarId> variables);

// For variables that are eliminated in this order, and then drawn in reverse. On a chain that is
// forward filtering and backward sampling.
std::unique_ptr<Update> block_draws(TermIndex& index, std::span<const VarId> order);

}  // namespace sepset::continuous::conditionals
