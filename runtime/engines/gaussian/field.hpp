#pragma once

#include <optional>

#include "runtime/density/request.hpp"
#include "runtime/support/context.hpp"

namespace sepset::continuous::gaussian {

// The mode, the means, and the variances and covariances of a few targets, where the hidden numbers
// are a field on a grid: a multigrid solve for the means, and one for each target with a variance.
// In a volume, only the mode and the means.
// No value for any other request or model, or if the iteration does not converge.
std::optional<Outcome> answer_on_grid(const Density& density, const Request& request,
                                      const Context& context);

}  // namespace sepset::continuous::gaussian
