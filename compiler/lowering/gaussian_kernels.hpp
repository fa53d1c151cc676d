#pragma once

#include "compiler/lowering/graph_builder.hpp"

namespace sepset::semantics {

// Whether it is on all the pairs of a grid that is not tiny.
bool is_dense_term(const Term& term);

// If `filters`, appends such a term as a sum of Gaussian kernels. False where the term is to get
// tables instead. Throws NoAnswer if it has too many pairs for that.
bool take_gaussian_pairs(const Term& term, bool filters, GraphBuilder& builder,
                         std::vector<GaussianPairs>& kernels);

// Throws that NoAnswer, which ends with the advice.
void require_few_pairs(const Term& term, std::string_view advice);

}  // namespace sepset::semantics
