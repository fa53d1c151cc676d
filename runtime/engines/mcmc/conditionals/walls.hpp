#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "runtime/density/density.hpp"

// Where an energy is not smooth, as far as its formula shows.
namespace sepset::continuous {

// Formulas of numbers that must be at least 0, or the energy is infinite.
std::vector<Scalar> margins_of(formula::Builder& builder, Scalar energy);

// The columns of numbers that are compared or rounded on the way to a finite energy.
std::vector<std::uint32_t> columns_with_jumps(Scalar energy);

// Whether an instance without a value is one of data that lie outside their hidden bounds in any
// case, as they do of Uniform(a, b) with a above b. That is no mistake.
bool is_out_of_bounds(const Terms& terms, std::size_t row, const double* point);

// A step from a value toward one at which the chain has been. A mistake that this mends is only on
// the edge of a domain, as with a correlation of 1. Whole numbers stay.
inline double nudged(double x, double home) {
  return home == std::floor(home) || !std::isfinite(x) ? x : x + 1e-6 * (home - x);
}

// A formula as slope * (x - root), where x is the number in one column.
struct Line {
  Scalar slope;
  Scalar root;
};
std::optional<Line> as_line(formula::Builder& builder, Scalar formula, std::uint32_t column);

Scalar without_checks(formula::Builder& builder, Scalar formula);
// Ascending.
std::vector<std::uint32_t> columns_read(Scalar formula);

}  // namespace sepset::continuous
