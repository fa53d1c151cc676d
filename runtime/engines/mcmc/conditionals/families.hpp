#pragma once

#include "runtime/engines/mcmc/conditionals/common.hpp"

namespace sepset::continuous::conditionals {

// For those of these numbers whose conditional, taken alone, is a normal, a power of a gamma, or a
// beta, perhaps between walls; and for the rows of simplexes whose conditional is a Dirichlet. They
// are ascending and in one array.
void add_conjugate_families(TermIndex& index, std::span<const VarId> variables, Updates& updates);

}  // namespace sepset::continuous::conditionals
