#pragma once

#include "runtime/learning/likelihood/tree_kernel.hpp"

namespace sepset::learning {

inline constexpr State kMostLoneStates = 12;

// Whether a tree is one variable of few states, which would leave most of a vector idle.
inline bool is_lone(const Tree& tree) {
  return tree.nodes.size() == 1 && tree.nodes[0].states <= kMostLoneStates;
}

// expect_on_tree for consecutive components, whose exponentials are taken together.
void expect_lone(const Tree& tree, const Offset* offsets, std::span<const double> weights,
                 TableMemory memory, double* log_z);

}  // namespace sepset::learning
