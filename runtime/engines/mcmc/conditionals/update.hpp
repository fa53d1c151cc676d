#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "runtime/density/request.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/random.hpp"

namespace sepset::continuous {

struct Chain {
  // Its energy is finite, and the children of Density::definitions agree with their parents.
  Buffer<double> point;
  Random random;
  // During the burn-in an update may tune itself. Sweeps count from 0.
  std::size_t sweep = 0;
  std::size_t burn_in = 0;
  double work = 0;  // so far, in about nanoseconds; counted, never timed
  std::size_t divergences = 0;
};

// A move of some hidden variables that leaves the posterior invariant. Each chain has its own copy.
class Update {
 public:
  virtual ~Update() = default;

  // Adds to the chain's work. Throws Undefined or Failure.
  virtual void apply(Chain& chain) = 0;
  [[nodiscard]] virtual std::unique_ptr<Update> clone() const = 0;

  std::vector<VarId> variables;  // ascending
  std::string_view method;       // for people: "conjugate gamma"
  double work = 0;               // of one `apply`, as expected
};

using Updates = std::vector<std::unique_ptr<Update>>;

}  // namespace sepset::continuous
