#pragma once

#include <optional>

#include "compiler/lowering/row_sums.hpp"

namespace sepset::semantics {

// Writes the energy as the sum over k of u_k(row) m_k(row, few states) v_k(states), so that the
// rows are summed once for each k, and not for each entry. Returns a table for each group. Nothing
// if that is no gain, if some number is not finite, or if the products cancel beyond 32 digits.
std::optional<Buffer<double>> sum_by_statistics(Arena& arena, const Bound& energy,
                                                const WeighedRows& rows, const Context& context);

}  // namespace sepset::semantics
