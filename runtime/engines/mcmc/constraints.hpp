#pragma once

#include <optional>

#include "runtime/density/request.hpp"

namespace sepset::continuous {

// The same posterior without observed definitions, or nothing if it has none. Each is solved for a
// hidden number in which it is linear, and that becomes defined. Throws Failure if there is none.
std::optional<Density> with_constraints_solved(const Density& density);

}  // namespace sepset::continuous
