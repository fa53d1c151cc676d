#pragma once

#include <span>

#include "compiler/checking/families.hpp"
#include "compiler/evaluation/term_expression.hpp"

// Distributions over a row of numbers: MultiNormal and Dirichlet.
namespace sepset::semantics {

// Their arguments as one list: the mean and then the matrix by rows, or the weights.
std::vector<Scalar> multi_normal_parameters(Specializer& s, std::span<const Value> arguments);
std::vector<Scalar> dirichlet_parameters(Specializer& s, std::span<const Value> arguments);

// The family of a distribution over a row, or of the first among a choice's options; else null.
const Family* joint_family(const Value& distribution);

// The energy of the row `y`, whose elements lie within `bounds`. It was written at `child`.
TermExpression joint_density(Specializer& s, const Value& distribution, std::span<const Scalar> y,
                             formula::Bounds bounds, Span child);

}  // namespace sepset::semantics
