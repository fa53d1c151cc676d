#include "runtime/density/density.hpp"

#include <algorithm>

namespace sepset::continuous {

Plate Plate::select(std::span<const std::uint32_t> rows) const {
  Plate part{.count = rows.size(), .inputs = space().select(rows).inputs};
  for (const IndexColumn& column : scope) part.scope.push_back(select_rows(column, rows));
  return part;
}

Scalar leaf_of(formula::Builder& builder, std::size_t column, Support support) {
  if (support == Support::finite) return builder.leaf(formula::Op::axis, column);
  const Scalar index = static_cast<double>(column);
  return builder.make({.op = formula::Op::parameter,
                       .slot = static_cast<std::uint32_t>(column),
                       .operands = {&index, 1}});
}

const Array& Density::array_of(VarId v) const {
  return *std::ranges::upper_bound(arrays, v, {}, [](const Array& a) { return a.range.end(); });
}

}  // namespace sepset::continuous
