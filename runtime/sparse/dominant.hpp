#pragma once

#include <optional>

#include "runtime/sparse/matrix.hpp"

namespace sepset::sparse {

// Solves A x = b by conjugate gradients, in no more memory than A takes, to within 1e-9 of the
// largest element. Let M be A with its entries off the diagonal made negative. A vector u > 0 with
// M u > 0 proves that A is positive definite, and that a residual r hides an error of at most
// u max(|r| / M u) (Ostrowski 1937). No value if there is no such proof within `most_iterations`.
std::optional<Buffer<double>> solve_dominant(const SymmetricMatrix& matrix,
                                             std::span<const double> b, std::size_t most_iterations,
                                             const Context& context);

}  // namespace sepset::sparse
