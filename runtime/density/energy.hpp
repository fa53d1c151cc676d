#pragma once

#include <span>

#include "runtime/density/density.hpp"
#include "runtime/support/context.hpp"

namespace sepset::continuous {

// The sum of the groups' formulas at one point, for use outside a loop. Throws Undefined for the
// first instance that is NaN or -inf.
double sum_at(std::span<const Terms> groups, std::span<const double> point, const Context& context);

}  // namespace sepset::continuous
