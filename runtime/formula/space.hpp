#pragma once

#include <span>
#include <vector>

#include "runtime/formula/formula.hpp"
#include "runtime/graph/index_column.hpp"

namespace sepset::formula {

// The points at which a formula is wanted: every entry of a table, for each of `count` instances.
struct Space {
  // The column's own numbers, or values[column - base].
  struct Input {
    IndexColumn column;
    const double* values = nullptr;
    VarId base = 0;
  };
  struct Axis {
    std::uint32_t slot;
    State size;
  };

  std::size_t count = 1;
  std::vector<Input> inputs;  // by slot
  std::vector<Axis> axes;     // the last fastest
  std::span<const double> parameters;

  // A double, because it may be far too many.
  [[nodiscard]] double entries() const;
  // Some of the instances.
  [[nodiscard]] Space select(std::span<const std::uint32_t> rows) const;
  [[nodiscard]] double parameter(double index) const {
    const bool inside = index >= 0 && index < static_cast<double>(parameters.size());
    return inside ? parameters[static_cast<std::size_t>(index)] : kNaN;
  }
  // The value of an input or an axis at one point.
  [[nodiscard]] double leaf_at(const Node& leaf, std::size_t instance, std::size_t entry) const;
};

}  // namespace sepset::formula
