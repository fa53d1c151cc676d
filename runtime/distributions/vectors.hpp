#pragma once

#include <span>

#include "runtime/formula/symbol.hpp"
#include "runtime/support/random.hpp"

// The distributions of a row of numbers. Each energy is that of the elements that are `observed`,
// with the others integrated out. Those flags are 1 or 0: constants give a shorter formula, and
// formulas let one serve rows with different blanks. A blank y is not read. A matrix is by rows.
namespace sepset::distributions {

using formula::Symbol;

inline constexpr double kSimplexTolerance = 1e-6;  // by which proportions may miss a sum of 1

// It has no value unless the whole matrix is symmetric and positive definite. The Cholesky factor
// is written out, in n^3 / 3 operations that do not depend on y, and n^2 that do.
Symbol multi_normal_energy(std::span<const Symbol> y, std::span<const Symbol> mean,
                           std::span<const Symbol> covariance, std::span<const Symbol> observed);
// The weights are taken to be positive, and y to lie in the simplex.
Symbol dirichlet_energy(std::span<const Symbol> y, std::span<const Symbol> weights,
                        std::span<const Symbol> observed);

// False, with nothing drawn, unless the matrix is positive definite.
[[nodiscard]] bool draw_multi_normal(Random& random, std::span<const double> mean,
                                     std::span<const double> covariance, std::span<double> y);
void draw_dirichlet(Random& random, std::span<const double> weights, std::span<double> y);

}  // namespace sepset::distributions
