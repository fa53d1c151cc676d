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

}  // namespace sepset
