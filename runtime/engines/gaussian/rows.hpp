#pragma once

#include <span>

#include "runtime/density/density.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::continuous::gaussian {

struct Multiple {
  Index variable;
  double coefficient;
};

// Per row: child = offset + the sum of the parents' multiples + sd * a standard normal of its own.
struct LinearRows {
  Buffer<VarId> children;
  Buffer<double> offsets;
  Buffer<double> sds;
  ListsOf<Multiple, std::size_t> parents;  // none is observed, or has the coefficient 0

  [[nodiscard]] Index size() const { return parents.size(); }
};

int degree_in_all(Scalar formula, const Plate& plate);

// Whether a group of definitions or predictions is linear, with Normal noise if any.
bool has_linear_rows(const Terms& terms, const Density& density);

// Adds the instances of those definitions or predictions that are linear and Gaussian. `origin` has
// 0 for every variable that is not observed. Throws Undefined.
void add_linear_rows(std::span<const Terms> groups, const Density& density,
                     std::span<const double> origin, const Context& context, LinearRows& rows);

}  // namespace sepset::continuous::gaussian
