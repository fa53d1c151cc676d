#pragma once

#include "runtime/formula/bounds.hpp"

namespace sepset::formula {

// -ln weight, with the logarithm moved inward as far as that is exact: products become sums, and
// exp, sigmoid and normal_cdf give way to forms that neither overflow nor cancel. Idle checks go.
Scalar negative_log(Builder& builder, Scalar weight, KnownBounds known);
inline Scalar negative_log(Builder& builder, Scalar weight) {
  return negative_log(builder, weight, [](const Node&) { return Bounds(); });
}

// The same for each logarithm in an energy that depends on a parameter.
Scalar with_logarithms_inward(Builder& builder, Scalar energy, KnownBounds known);

}  // namespace sepset::formula
