#pragma once

#include <cstddef>
#include <span>

#include "runtime/formula/operations.hpp"

namespace sepset::continuous::conditionals {

// Where `count` tables of `entries` numbers lie in an array: entry e of table i is at
// first + e * stride() + i.
struct TableSet {
  std::size_t first = 0;
  std::size_t entries = 0;
  std::size_t count = 0;

  static std::size_t in_vectors(std::size_t n) { return (n + 7) / 8 * 8; }
  [[nodiscard]] std::size_t stride() const { return count == 1 ? 1 : in_vectors(count); }
  [[nodiscard]] std::size_t end() const { return first + in_vectors(entries * stride()); }
};

// exp(the table's least energy - energy), at the same places. False if an energy is NaN or -inf.
bool find_weights(const double* energies, TableSet tables, double* weights);
// For each of several tables, turns a uniform number into an entry that is drawn by weight, or into
// -1 if all are 0.
void draw_entries(const double* weights, TableSet tables, double* draws);
// sums[unit] += weight, for the units that are in range. It takes a pass for each sum.
void add_by_unit(formula::Lanes weights, formula::Lanes units, std::size_t count,
                 std::span<double> sums);

}  // namespace sepset::continuous::conditionals
