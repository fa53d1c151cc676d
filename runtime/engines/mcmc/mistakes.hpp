#pragma once

#include <span>

#include "runtime/density/request.hpp"
#include "runtime/support/context.hpp"

// What is wrong with a model, as far as a sampler can tell.
namespace sepset::continuous {

// The energy is NaN at `suspect`. Throws Undefined unless an overflow is the cause, or the terms
// that do have a value make such a point far less likely than `typical`. Without `typical`, any
// point counts.
void refuse_if_mistaken(const Density& density, std::span<const double> suspect,
                        std::span<const double> typical, const Context& context);

// In magnitude, of the data and the constants. At least 1.
double largest_number(const Density& density);

// Throws Failure for unbounded hidden numbers that no term reads.
void require_held(const Density& density);

// The same for those that chains, which have not converged, have carried far past any number in the
// model.
void require_no_runaway(const Density& density, std::span<const Buffer<double>> points);

}  // namespace sepset::continuous
