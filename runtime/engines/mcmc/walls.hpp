#pragma once

#include <optional>
#include <vector>

#include "runtime/density/density.hpp"

// Where an energy is not smooth, as far as its formula shows.
namespace sepset::continuous {

// Formulas of numbers that must be at least 0, or the energy is infinite.
std::vector<Scalar> margins_of(formula::Builder& builder, Scalar energy);

// The columns of numbers that are compared or rounded on the way to a finite energy.
std::vector<std::uint32_t> columns_with_jumps(Scalar energy);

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
