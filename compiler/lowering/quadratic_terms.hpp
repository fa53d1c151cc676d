#pragma once

#include <span>
#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/distributions/normal_factor.hpp"

namespace sepset::semantics {

// Appends a quadratic in real variables as energies: a constant, and plates over one or two of
// them.
void append_quadratic(const distributions::Quadratic& quadratic, std::span<const VarId> variables,
                      const Model& model, Span span, std::vector<Term>& terms);

}  // namespace sepset::semantics
