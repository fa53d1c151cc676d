#pragma once

#include <optional>
#include <vector>

#include "compiler/evaluation/arena.hpp"
#include "compiler/model/model.hpp"
#include "runtime/learning/problem.hpp"
#include "runtime/support/context.hpp"

// Many observed rows over the same hidden parents, in a fit. If the energy is the sum over k of
// c_k(row, states) v_k(parameters), each c_k is summed over the rows once, as any term would be,
// and a pass then costs nothing for each row.
namespace sepset::semantics {

// Whether the rows of a `~` share their hidden parents, and have many numbers in their tables.
bool has_shared_parents(const Term& term, const learning::Problem& problem);

// Factors without children whose product is the term. All its children are in `evidence`. Nothing
// where the energy has no such form, or a wrong number.
std::optional<std::vector<learning::Factors>> summed_factors(const Model& model,
                                                             const Evidence& evidence,
                                                             const Term& term, Arena& arena,
                                                             const Context& context);

}  // namespace sepset::semantics
