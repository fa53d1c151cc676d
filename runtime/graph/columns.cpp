#include "runtime/graph/columns.hpp"

#include <algorithm>

namespace sepset {

IndexColumn compact_column(VarId first, Buffer<VarId> offsets) {
  if (offsets.empty()) return IndexColumn::single(first);
  const VarId step = offsets.size() > 1 ? offsets[1] - offsets[0] : 0;
  for (std::size_t i = 2; i < offsets.size(); ++i) {
    if (offsets[i] - offsets[i - 1] != step) return IndexColumn::listed(first, std::move(offsets));
  }
  return IndexColumn::affine(first + offsets[0], static_cast<std::int32_t>(step));
}

IndexColumn select_rows(const IndexColumn& column, std::span<const std::uint32_t> rows) {
  if (rows.size() == 1) return IndexColumn::single(column[rows[0]]);
  if (is_single(column)) return column;
  const VarId first =
      column.kind == IndexColumn::Kind::affine && column.step < 0 ? 0 : column.first;
  Buffer<VarId> offsets(rows.size());
  if (on_edges(column) && !rows.empty() && std::ranges::is_sorted(rows) &&
      rows.back() - rows[0] < 8 * rows.size()) {
    Buffer<VarId> all(rows.back() - rows[0] + 1);  // far quicker to read than one by one
    column.read(rows[0], all);
    for (std::size_t i = 0; i < rows.size(); ++i) offsets[i] = all[rows[i] - rows[0]] - first;
  } else {
    for (std::size_t i = 0; i < rows.size(); ++i) offsets[i] = column[rows[i]] - first;
  }
  return compact_column(first, std::move(offsets));
}

void IndexColumn::read(std::size_t begin, std::span<VarId> out) const {
  if (on_edges(*this)) {
    grid.edge_ends(kind == Kind::edge_to ? 1 : 0, begin, out.size(), first, out.data());
  } else if (kind == Kind::affine) {
    const auto stride = static_cast<VarId>(step);
    for (VarId next = (*this)[begin]; VarId & v : out) v = std::exchange(next, next + stride);
  } else {
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = (*this)[begin + i];
  }
}

}  // namespace sepset
