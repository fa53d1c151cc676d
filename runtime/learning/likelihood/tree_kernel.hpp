#pragma once

#include <vector>

#include "runtime/learning/likelihood/scopes.hpp"

namespace sepset::learning {

// Hidden variables that form a tree, such as a chain or a mixture's one. Children come first.
struct Tree {
  struct Unary {
    Index factor;
    Index stride;
  };
  struct Node {
    State states;
    Index first_unary;
    Index unaries = 0;
    Index parent;
    Index edge = kNone;  // the factor that it shares with its parent
    Index stride = 0;
    Index parent_stride = 0;
    bool is_leaf;
    bool is_first_child = false;
    std::size_t belief;  // in the scratch; 1 / its message follows
  };

  static std::size_t padded(State states) { return (static_cast<std::size_t>(states) + 7) / 8 * 8; }
  [[nodiscard]] std::size_t room() const { return scratch + padded(most_states); }

  std::vector<Node> nodes;
  std::vector<Unary> unaries;
  std::size_t scratch = 0;
  State least_states = std::numeric_limits<State>::max();
  State most_states = 0;
};

// Forward-backward (Baum et al. 1970; Pearl 1982):
//   m(parent) = sum over x of  b(x) P(x, parent),  b = the unary factors times the children's m
//   P(x, parent | all) = b(x) P(x, parent) P(parent | all) / m(parent)
// As Shape::expect, for one component. Returns NaN, with nothing counted, where doubles may not
// hold the answer.
double expect_on_tree(const Tree& tree, const Offset* offsets, double weight, TableMemory memory,
                      double* scratch);

// The weights that it takes: those of finite energies are never tiny.
void fill_weights(TableMemory memory, std::size_t tables, std::size_t size);

}  // namespace sepset::learning
