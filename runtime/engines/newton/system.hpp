#pragma once

#include <memory>
#include <span>

#include "runtime/engines/newton/objective.hpp"

namespace sepset::continuous::newton {

// An Objective to second order at a point, and the solver that suits it: a multigrid on a grid,
// Cholesky elsewhere, and differences of the gradient where definitions are recursive.
class System {
 public:
  System() = default;
  System(const System&) = delete;
  System& operator=(const System&) = delete;
  virtual ~System() = default;

  virtual void expand(Point& point) = 0;
  // Adds `shift` to the diagonal. This or `solve` is false if that is not positive definite.
  [[nodiscard]] virtual bool factor(std::span<const double> shift) = 0;
  // b becomes H^-1 b, at least to that relative accuracy.
  [[nodiscard]] virtual bool solve(std::span<double> b, double accuracy) = 0;

  // Per unknown. Within a simplex, the part of the gradient that would change its sum is gone, and
  // the Hessian resists such a change.
  Buffer<double> gradient;
  Buffer<double> diagonal;
};

// Borrows the objective.
std::unique_ptr<System> system_for(Objective& objective);

}  // namespace sepset::continuous::newton
