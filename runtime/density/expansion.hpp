#pragma once

#include <span>

#include "runtime/density/density.hpp"
#include "runtime/sparse/matrix.hpp"
#include "runtime/support/context.hpp"

namespace sepset::continuous {

// The sum of some energies to second order in some of their numbers, the unknowns, with all other
// variables held: E(x + d) = energy + gradient' d + d' hessian d / 2. It is planned once and run at
// many points. A copy shares the plan, and may run on another thread.
class Expansion {
 public:
  // Borrows the groups. The unknowns are ascending, and are numbered in that order.
  Expansion(std::span<const Terms* const> groups, std::span<const VarId> unknowns, VarId variables,
            const Context& context);

  // Returns the energy, which may be infinite or NaN.
  double expand(const double* point);
  [[nodiscard]] std::span<const double> gradient() const;
  // Its pattern never changes, and is there before the first `expand`.
  [[nodiscard]] const sparse::SymmetricMatrix& hessian() const;
  [[nodiscard]] double work() const;  // in about nanoseconds
};

// Whether the formula is a polynomial of degree at most 2 in the columns that are flagged, with
// coefficients that may depend on all else.
bool is_quadratic(Scalar formula, const std::vector<bool>& columns);

}  // namespace sepset::continuous
