#pragma once

#include "runtime/graph/factor_graph.hpp"
#include "runtime/support/random.hpp"

namespace sepset::test {

struct GraphRecipe {
  enum class Kind : std::uint8_t { undirected, directed, mixed };

  Kind kind = Kind::undirected;
  VarId variables = 7;
  State least_states = 1;
  State most_states = 3;
  std::size_t most_arity = 3;
  bool forest = false;
  double zeros = 0;          // the chance that an entry is forbidden; Z may be 0
  double deterministic = 0;  // the chance that a conditional is a function
  double clamps = 0;         // the chance that a variable is observed
  double strength = 1;       // energies lie within plus or minus this
  bool ties = false;         // energies take few distinct values
};

// Often disconnected, and with every layout and scale of table and some repeated scopes.
FactorGraph random_graph(std::uint64_t seed, const GraphRecipe& recipe);

// A recipe that goes through the kinds, zeros, ties and clamps as the seed counts up.
GraphRecipe varied_recipe(std::uint64_t seed);

// The same weights, with about two thirds of the groups of several variables stored sparsely.
FactorGraph with_some_sparse_tables(FactorGraph graph, std::uint64_t seed);

}  // namespace sepset::test
