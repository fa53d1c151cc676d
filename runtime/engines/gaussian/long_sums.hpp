#pragma once

#include <optional>

#include "runtime/density/density.hpp"

namespace sepset::continuous::gaussian {

// The square of a sum of n variables fills n^2 entries. This is the same density with each such sum
// as a new variable, whose definition is a constraint of n entries; or nothing, if there is none.
std::optional<Density> with_long_sums_defined(const Density& density);

}  // namespace sepset::continuous::gaussian
