#include "runtime/formula/space.hpp"

#include "runtime/graph/columns.hpp"

namespace sepset::formula {

double Space::entries() const {
  double product = 1;
  for (const Axis& axis : axes) product *= axis.size;
  return product;
}

Space Space::select(std::span<const std::uint32_t> rows) const {
  Space part = *this;
  part.count = rows.size();
  for (Input& input : part.inputs) input.column = select_rows(input.column, rows);
  return part;
}

double Space::leaf_at(const Node& leaf, std::size_t instance, std::size_t entry) const {
  if (leaf.op == Op::input) {
    const Input& input = inputs[leaf.slot];
    const VarId at = input.column[instance];
    return input.values != nullptr ? input.values[at - input.base] : at;
  }
  auto axis = axes.rbegin();
  for (; axis->slot != leaf.slot; ++axis) entry /= axis->size;
  return static_cast<double>(entry % axis->size);
}

}  // namespace sepset::formula
