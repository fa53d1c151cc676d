#pragma once

#include <vector>

#include "runtime/formula/builder.hpp"

// Formulas made from an energy so that Newton's method can descend it. In all of them, what depends
// on kParameter moves with the unknowns.
namespace sepset::continuous::newton {

using formula::Scalar;

// With its kinks (abs, min, max, the root of a sum of squares) rounded off over `width`. The same
// formula if it has none.
Scalar smoothed(formula::Builder& builder, Scalar energy, Scalar width);

// The same value and gradient, but a Hessian of (1 - caution) H + caution G, where G is positive
// semidefinite: what is squared is taken to be linear, and what is concave to be its tangent. That
// is Gauss-Newton for least squares, and reweighted least squares for a robust loss.
Scalar blended(formula::Builder& builder, Scalar energy, Scalar caution, std::size_t columns);

// What has to hold for the energy to be finite, as far as it is written as comparisons.
struct Limits {
  std::vector<Scalar> slacks;  // each is at least 0
  bool has_equation = false;
};
Limits limits_of(formula::Builder& builder, Scalar energy);

}  // namespace sepset::continuous::newton
