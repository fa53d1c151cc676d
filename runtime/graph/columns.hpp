#pragma once

#include <cstdint>
#include <span>

#include "runtime/graph/index_column.hpp"

namespace sepset {

// Some of a group's instances, ascending.
using Selection = Buffer<std::uint32_t>;

// first + offsets[i], with no list where the offsets are evenly spaced.
IndexColumn compact_column(VarId first, Buffer<VarId> offsets);
IndexColumn select_rows(const IndexColumn& column, std::span<const std::uint32_t> rows);

inline bool on_edges(const IndexColumn& column) {
  return column.kind == IndexColumn::Kind::edge_from || column.kind == IndexColumn::Kind::edge_to;
}

// Calls visit(v) at least once for each variable of a column's `count` instances. For one end of
// all the pairs that is every site, so the pairs are never listed.
template <class Visit>
void for_each_variable_in(const IndexColumn& column, std::size_t count, Visit visit) {
  if (on_every_pair(column)) {
    for (VarId p = 0; p < column.grid.sites(); ++p) visit(column.first + p);
    return;
  }
  for_each_scope({&column, 1}, instances_to_visit(column, count),
                 [&](std::size_t, std::span<const VarId> one) { visit(one[0]); });
}

}  // namespace sepset
