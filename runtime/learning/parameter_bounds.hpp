#pragma once

#include <limits>

#include "runtime/formula/bounds.hpp"
#include "runtime/learning/parameter_block.hpp"

namespace sepset::learning {

// Of each number of a parameter.
inline formula::Bounds bounds_of(ParameterBlock::Space space) {
  using Space = ParameterBlock::Space;
  constexpr double kMost = std::numeric_limits<double>::max();
  if (space == Space::probability || space == Space::simplex) return {0, 1};
  return {space == Space::positive ? std::numeric_limits<double>::min() : -kMost, kMost};
}

}  // namespace sepset::learning
