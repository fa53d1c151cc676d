#pragma once

#include <vector>

#include "runtime/density/density.hpp"

// Derivatives of a plate's formulas, as formulas.
namespace sepset::continuous {

struct Slope {
  std::uint32_t column;
  Scalar value;
};

// By each column of numbers, ascending. One that is 0 everywhere is left out, and so are jumps.
std::vector<Slope> slopes_of(formula::Builder& builder, Scalar formula);

struct Curvature {
  std::uint32_t row;  // at least `column`
  std::uint32_t column;
  Scalar value;
};

// The lower triangle of the second derivatives, likewise. Kinks are left out too.
std::vector<Curvature> curvatures_of(formula::Builder& builder, std::span<const Slope> slopes);

}  // namespace sepset::continuous
