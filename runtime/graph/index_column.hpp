#pragma once

#include <algorithm>
#include <span>

#include "runtime/graph/grid.hpp"
#include "runtime/graph/ids.hpp"
#include "runtime/support/buffer.hpp"

namespace sepset {

// Which variable fills one place of the scope, for each factor i of a group. Cheap to copy.
struct IndexColumn {
  enum class Kind : std::uint8_t {
    affine,     // first + step * i
    listed,     // first + offsets[i]
    edge_from,  // first + p of the grid's edge i
    edge_to,    // first + q of the grid's edge i
  };

  Kind kind = Kind::affine;
  VarId first = 0;
  std::int32_t step = 0;
  Grid grid;
  SharedBuffer<VarId> offsets;

  static IndexColumn single(VarId v) { return {.first = v}; }
  static IndexColumn affine(VarId first, std::int32_t step) {
    return {.first = first, .step = step};
  }
  static IndexColumn listed(VarId first, Buffer<VarId> offsets) {
    return {.kind = Kind::listed, .first = first, .offsets = share(std::move(offsets))};
  }
  static IndexColumn edge_end(VarId first, const Grid& grid, int end) {
    return {.kind = end == 0 ? Kind::edge_from : Kind::edge_to, .first = first, .grid = grid};
  }

  // Slow on a grid's edges: loops use read().
  [[nodiscard]] VarId operator[](std::size_t i) const {
    if (kind == Kind::affine) return first + static_cast<VarId>(step) * static_cast<VarId>(i);
    if (kind == Kind::listed) return first + (*offsets)[i];
    VarId v = 0;
    read(i, {&v, 1});
    return v;
  }
  // The variables of factors [begin, begin + out.size()).
  void read(std::size_t begin, std::span<VarId> out) const;
};

// The same variable in every instance.
inline bool is_single(const IndexColumn& column) {
  return column.kind == IndexColumn::Kind::affine && column.step == 0;
}

inline bool on_every_pair(const IndexColumn& column) { return column.grid.every_pair; }

// How many of a column's `count` instances it takes to meet all of its variables.
inline std::size_t instances_to_visit(const IndexColumn& column, std::size_t count) {
  return is_single(column) ? 1 : count;
}

// Calls visit(i, scope) for each of the `count` factors, in order.
template <class Visit>
void for_each_scope(std::span<const IndexColumn> columns, std::size_t count, Visit visit) {
  const std::size_t arity = columns.size();
  const std::size_t batch = std::min<std::size_t>(count, 256);
  // A column that is one variable throughout is read once: `mu[z[i]]` has one for each state.
  std::size_t varying = 0;
  for (const IndexColumn& column : columns) varying += is_single(column) ? 0 : 1;
  Buffer<VarId> scratch(varying * (batch + 1) + arity);
  VarId* const places = scratch.data() + varying * batch;
  const std::span<VarId> scope(places + varying, arity);
  for (VarId c = 0, k = 0; c < arity; ++c) {
    if (is_single(columns[c])) {
      scope[c] = columns[c].first;
    } else {
      places[k++] = c;
    }
  }
  for (std::size_t begin = 0; begin < count; begin += batch) {
    const std::size_t size = std::min(batch, count - begin);
    for (std::size_t k = 0; k < varying; ++k)
      columns[places[k]].read(begin, {&scratch[k * batch], size});
    for (std::size_t i = 0; i < size; ++i) {
      for (std::size_t k = 0; k < varying; ++k) scope[places[k]] = scratch[k * batch + i];
      visit(begin + i, std::span<const VarId>(scope));
    }
  }
}

}  // namespace sepset
