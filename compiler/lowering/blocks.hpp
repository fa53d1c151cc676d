#pragma once

#include "compiler/model/model.hpp"
#include "runtime/graph/factor_graph.hpp"

namespace sepset::semantics {

// A declaration in the model's numbering, with the sizes by which a grid is recognized.
inline VariableBlock block_for(const Variable& variable) {
  const std::vector<Axis>& axes = variable.axes;
  VariableBlock block{variable.range, variable.domain.size()};
  if (axes.size() == 2 || axes.size() == 3) block.cols = static_cast<VarId>(axes.back().size);
  if (axes.size() == 3) block.slices = static_cast<VarId>(axes[0].size);
  return block;
}

}  // namespace sepset::semantics
