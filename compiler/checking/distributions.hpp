#pragma once

#include <span>

#include "compiler/checking/families.hpp"
#include "compiler/evaluation/term_expression.hpp"

namespace sepset::semantics {

// Checks the parameters.
Value make_distribution(Specializer& s, const Family& family, std::span<const Value> arguments,
                        Span span);

// `truncated(distribution)`
Value truncate(Specializer& s, const Value& distribution, Span span);

formula::Bounds bounds_of(const Domain& domain);

// -ln of a density at a parameter's number or row `y`, whose space is [low, high].
Scalar prior_energy(Specializer& s, const Value& distribution, std::span<const Scalar> y,
                    double low, double high, Span child);

// P(child | parents). `state` is the child's leaf.
TermExpression density_of(Specializer& s, const Value& distribution, const Declared& child,
                          Scalar state);

}  // namespace sepset::semantics
