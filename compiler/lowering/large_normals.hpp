#pragma once

#include <span>
#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/function_ref.hpp"

// A MultiNormal past limits::kNormalDimensions has only a stand-in for a formula. Once the evidence
// and the parameters make its covariance numbers, that is factored, and ordinary terms replace it.
namespace sepset::semantics {

bool is_large_normal(const Term& term);

struct KnownValues {
  FunctionRef<double(VarId)> of_variable;  // NaN if it is not observed
  std::span<const double> parameters;
};

// Both throw Error if the covariance is not known, or is no covariance.

// The same rows with formulas of n^2 operations, in which the blanks are integrated out.
std::vector<Term> large_normal_as_rows(const Term& term, const KnownValues& known,
                                       const Context& context);
// Energies in which the blanks stay. Where the mean is linear in hidden numbers, they are plates
// over one or two numbers each, and constants, expanded about `centre`: a value for each variable,
// or empty.
std::vector<Term> large_normal_as_energies(const Term& term, const Model& model,
                                           const KnownValues& known, std::span<const double> centre,
                                           const Context& context);

}  // namespace sepset::semantics
