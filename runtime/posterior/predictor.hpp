#pragma once

#include "runtime/density/density.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/random.hpp"

namespace sepset::continuous {

// Completes a draw from the posterior: draws Density::predictions and works out Density::outputs,
// parents first. It borrows the density. A copy may run on another thread.
class Predictor {
 public:
  Predictor(const Density& density, const Context& context);

  // Throws Undefined where a formula has no value.
  void complete(double* point, Random& random);
  [[nodiscard]] double work() const;  // in about nanoseconds
};

}  // namespace sepset::continuous
