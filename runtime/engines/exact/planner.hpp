#pragma once

#include "runtime/engines/exact/clique_tree.hpp"

namespace sepset::exact {

struct Method {
  bool junction_tree = true;  // else variable elimination
  bool may_branch = true;     // a marginal map may try branch and bound
  bool brief = false;         // the search for an order spends next to nothing
};

// The planned and priced trees for some tasks, under any evidence on the observable variables.
// It borrows the graph, the tasks and `observable`.
struct ExactPlan {
  const FactorGraph& graph;
  std::span<const Task> tasks;
  std::span<const VarId> observable;
  Method method;

  double in_use = 0;  // before planning; the cost comes on top
  // The graph, if it is not the caller's but has some of its sparse tables multiplied.
  std::shared_ptr<const FactorGraph> merged;
  ExactCost cost;  // the rest is complete only if this fits
  std::unique_ptr<Reduction> reduction;
  std::vector<std::unique_ptr<CliqueTree>> trees;
  // The variables whose marginals some task wants, each once, and where each one's starts when
  // they are put back to back.
  std::vector<VarId> wanted;
  Buffer<std::size_t> marginal_starts;
  std::size_t marginal_entries = 0;
};

// Throws NoAnswer only if stopped, or if the zeros show the graph to be impossible.
ExactPlan plan_exactly(const FactorGraph& source, std::span<const Task> tasks,
                       std::span<const VarId> observable, Method method, const Context& context);

// The memory for the solutions themselves.
double answer_bytes(const FactorGraph& graph, std::span<const Task> tasks);

// Runs the trees under `row`, which has a state or kFree per observable variable. Throws NoAnswer
// (too_large) if the plan does not fit. Threads may share a plan. In answers.cpp.
std::vector<Solution> answer(const ExactPlan& plan, std::span<const State> row,
                             const Context& context);

}  // namespace sepset::exact
