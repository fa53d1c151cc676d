#pragma once

#include <span>

#include "compiler/lowering/part.hpp"
#include "runtime/support/lists.hpp"

// One table for many instances of a term, called rows here: E(x) = sum over the rows i of E_i(x).
// Rows are numbered by their position in the slice.
namespace sepset::semantics {

// Classes of rows that agree in every key so far, numbered in the order first seen.
struct RowClasses {
  explicit RowClasses(std::size_t rows) : of(rows, 0) {}

  void refine(std::span<const double> keys);

  Buffer<Index> of;
  Index count = 1;
};

// Rows in ascending order of their groups, each standing for some equal ones.
struct WeighedRows {
  Selection rows;
  Buffer<Index> groups;
  Buffer<double> repeats;
  std::size_t group_count = 0;
};

// Those of `axes` that the formula mentions.
std::vector<Space::Axis> axes_in(Scalar formula, std::span<const Space::Axis> axes);

// For the entries from `begin` on of a table over `axes`, their places in one over `some` of them.
void project_entries(std::span<const Space::Axis> axes, std::span<const Space::Axis> some,
                     std::size_t begin, std::span<Index> places);

// Part::values for some rows. An Error's instance is the row's position in the slice.
Entries values_of_rows(const Part& part, const Bound& bound, const Slice& slice,
                       std::span<const Index> rows);

// For a piece of a term that has failed in a row: throws the error of the whole term, if it has one
// there among the states of the piece's variables.
void confirm_fault(Part& part, const Bound& whole, Scalar piece, const Slice& slice,
                   std::size_t row);

// A table of energies for each group of rows, back to back; a picked child's axis is left out.
// Throws as values_of_rows does.
Buffer<double> sum_rows(Part& part, const Bound& bound, const Slice& slice, const Lists& groups);

}  // namespace sepset::semantics
