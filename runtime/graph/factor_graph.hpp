#pragma once

#include <span>
#include <vector>

#include "runtime/graph/ids.hpp"
#include "runtime/graph/index_column.hpp"
#include "runtime/graph/tables.hpp"

namespace sepset {

// Consecutive variables with one cardinality: a scalar, an array or an image.
struct VariableBlock {
  enum class Role : std::uint8_t {
    declared,
    determined_helper,  // a function of declared variables, so its maximum is its sum
    noisy_helper,       // has to be summed out, also by `map`
  };

  VarRange range;
  State cardinality = 2;
  std::uint32_t cols = 0;  // the row length of an array of two or three dimensions, else 0
  Role role = Role::declared;
  std::uint32_t slices = 0;  // the first size of an array of three dimensions, else 0
};

// `count` factors of one shape. No variable occurs twice in a factor; no scope is empty.
struct FactorGroup {
  std::size_t count = 1;
  std::vector<IndexColumn> scope;  // each column stays inside blocks of one cardinality
  std::vector<State> shape;        // the cardinality of each column
  Tables tables;
  // Each factor is P(last variable | the others): its rows sum to 1. No variable has two
  // conditionals, and conditionals form no directed cycle.
  bool conditional = false;

  [[nodiscard]] std::size_t arity() const { return scope.size(); }
};

// weight(x) = exp(-constant_energy) * product of the factors, over the states x that agree with
// `clamped`. A free variable in no factor multiplies Z by its cardinality. Copies share the tables.
struct FactorGraph {
  std::vector<VariableBlock> blocks;  // in order, without gaps
  std::vector<FactorGroup> groups;
  double constant_energy = 0;  // finite
  std::vector<State> clamped;  // empty, or a state or kFree for every variable
  // The same, for where a sampler or an optimizer begins; or null. It is no part of the weight.
  SharedBuffer<State> start;

  // Returns the first new variable.
  VarId add_block(VarId count, State cardinality, std::uint32_t cols = 0,
                  VariableBlock::Role role = VariableBlock::Role::declared,
                  std::uint32_t slices = 0);
  // Adds a group of one factor.
  FactorGroup& add_factor(std::span<const VarId> scope, Tables::Scale scale, Buffer<double> table);
  void clamp(VarId v, State state);

  [[nodiscard]] VarId variable_count() const {
    return blocks.empty() ? 0 : blocks.back().range.end();
  }
  [[nodiscard]] std::size_t factor_count() const;
  [[nodiscard]] State clamp_of(VarId v) const { return clamped.empty() ? kFree : clamped[v]; }
  [[nodiscard]] State start_of(VarId v) const {
    return start && v < start->size() ? (*start)[v] : kFree;
  }
  // A binary search: loops use cardinalities().
  [[nodiscard]] const VariableBlock& block_of(VarId v) const;
  [[nodiscard]] std::vector<State> cardinalities() const;
};

// -ln weight(x), for a state of every variable. +inf where x is forbidden or breaks a clamp.
double energy_of(const FactorGraph& graph, std::span<const State> states);

}  // namespace sepset
