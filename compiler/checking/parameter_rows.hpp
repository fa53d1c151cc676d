#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/checking/specializer.hpp"

// Rows of parameters, or of numbers that may be hidden, as distributions.
namespace sepset::semantics {

// One row of a simplex: fitted, fixed or a variable.
bool is_simplex(const Value& value);
// Its probability of the child's state.
Scalar simplex_entry(Specializer& s, const Value& row, const Declared& child, Scalar state);

// The items, if they sum to 1 whatever those numbers are: `[p, 1 - p]`, or a simplex
// among zeros. Dividing these by their sum would hide their closed-form updates.
std::optional<std::vector<Scalar>> row_that_sums_to_one(Specializer& s,
                                                        std::span<const Value> items);

}  // namespace sepset::semantics
