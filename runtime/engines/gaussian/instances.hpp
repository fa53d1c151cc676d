#pragma once

#include <span>

#include "runtime/density/density.hpp"
#include "runtime/sparse/doubled.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::continuous::gaussian {

// The gradient and the Hessian of each instance of some quadratic energies by itself.
struct Instances {
  // `numbers` has each unknown's number, and kNone for the other variables.
  Instances(std::span<const Terms> groups, std::span<const Index> numbers,
            std::span<const double> point, const Context& context);

  Lists unknowns;
  Buffer<double> gradients;    // like the items of `unknowns`
  Buffer<double> hessians;     // lower triangles, by rows
  Buffer<std::size_t> starts;  // of each instance's, among those

  // The same Hessians with twice the digits. Each is rebuilt as a sum of squares, so that it is
  // exactly singular where it is so up to rounding. Empty if one is no such sum.
  [[nodiscard]] Buffer<sparse::Doubled> doubled_hessians() const;
};

}  // namespace sepset::continuous::gaussian
