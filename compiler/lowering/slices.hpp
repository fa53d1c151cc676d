#pragma once

#include <span>
#include <vector>

#include "compiler/lowering/graph_builder.hpp"
#include "runtime/graph/columns.hpp"

namespace sepset::semantics {

// The instances of a group that have the same columns observed.
struct Slice {
  std::size_t count = 0;
  Selection rows;            // empty: all of the group
  std::vector<bool> folded;  // per column: its evidence goes into the tables
  bool blanks = false;       // the children of a row count as folded, but some are not observed

  [[nodiscard]] std::size_t row(std::size_t i) const { return rows.empty() ? i : rows[i]; }
  [[nodiscard]] IndexColumn of(const IndexColumn& column) const {
    return rows.empty() ? column : select_rows(column, rows);
  }
};

// A group on a grid's edges stays whole: the clamps speak for its partly observed arrays.
std::vector<Slice> split_by_evidence(std::span<const IndexColumn> scope, std::size_t count,
                                     GraphBuilder& builder);

// Joins the small slices that differ only in which of their last `children` columns are blank. One
// formula with flags is quicker than a formula for each.
void merge_rare_blanks(std::vector<Slice>& slices, std::size_t children);

// Adds `count` factors over the model's variables, with the evidence folded into their tables.
void add_tables(std::span<const IndexColumn> scope, std::size_t count, const Tables& tables,
                bool conditional, GraphBuilder& builder);

}  // namespace sepset::semantics
