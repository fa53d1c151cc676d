#pragma once

#include <unordered_map>

#include "runtime/engines/search/state.hpp"

namespace sepset::search {

// Makes a graph from tables of any sign. Those on the same variables are added up.
class GraphBuilder {
 public:
  explicit GraphBuilder(Meter& meter);

  VarId add_variable(State states);
  [[nodiscard]] State states(VarId v) const { return graph_.states(v); }
  // The energies on these distinct variables, the last fastest, for the caller to add to. They are
  // valid until the next call.
  std::span<double> table(std::span<const VarId> scope);
  // Throws NoAnswer (impossible) if a table allows nothing.
  ReducedGraph finish() &&;

 private:
  Meter& meter_;
  ReducedGraph graph_;
  ListsOf<VarId> scopes_;
  std::vector<std::size_t> firsts_{0};  // of each scope's table in values_, and an end
  std::vector<double> values_;
  std::unordered_multimap<std::uint64_t, Index> by_hash_;
};

// How the variables of a graph follow from those of a smaller one: each by a table.
class Lift {
 public:
  void add(VarId variable, std::span<const Edge> axes, std::span<const State> table);
  // Leaves the variables that have no table as they are.
  void apply(std::span<const State> small, std::span<State> whole) const;

 private:
  std::vector<VarId> variables_;
  ListsOf<Edge> axes_;
  ListsOf<State, std::size_t> tables_;
};

// A smaller graph, whose energies are those of the states that they lift to, less a constant.
struct Subproblem {
  ReducedGraph graph;
  States states;
  Lift lift;
};

// Narrows a graph down to some choices, at a cost in proportion to what is left.
class Restriction {
 public:
  Restriction(const ReducedGraph& graph, Meter& meter);

  // A new variable, whose k-th state gives v the state `choices[k]`. It starts in the first.
  void keep(VarId v, std::span<const State> choices);
  // The same, with all of v's possible states, and `first` before the others.
  void keep_all(VarId v, State first);
  // v follows the variable that was made last.
  void tie(VarId v, std::span<const State> choices);
  // The other variables are fixed as in x. The restriction can then be used again.
  Subproblem finish(std::span<const State> x);

 private:
  void add_factor(std::uint32_t f, std::span<const State> x, GraphBuilder& builder);

  const ReducedGraph& graph_;
  Meter& meter_;
  std::vector<Index> place_;  // per variable: among members_, or kNone
  std::vector<VarId> members_;
  std::vector<VarId> leaders_;  // per member: its new variable
  ListsOf<State, std::size_t> choices_;
  std::vector<VarId> scope_;
  std::vector<std::size_t> offsets_;
  std::vector<std::size_t> steps_;
};

}  // namespace sepset::search
