#pragma once

#include <optional>

#include "runtime/density/request.hpp"
#include "runtime/support/context.hpp"

namespace sepset::continuous {

// No value if `solve_gaussian` takes the request. It looks at formulas, and solves nothing.
std::optional<Failure> why_not_gaussian(const Density& density, const Request& request);

// Whether some target may have no closed form, and then be estimated.
bool may_need_draws(const Density& density, const Request& request);

// Exact inference where E(x) = x' A x / 2 - b' x + c. Then x ~ Normal(A^-1 b, A^-1), and
// ln Z = n ln(2 pi) / 2 - ln|A| / 2 - min E (Rue and Held 2005, "Gaussian Markov Random Fields").
Outcome solve_gaussian(const Density& density, const Request& request, const Context& context);

}  // namespace sepset::continuous
