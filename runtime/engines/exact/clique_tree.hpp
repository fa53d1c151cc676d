#pragma once

#include <optional>

#include "runtime/elimination/ordering/search.hpp"
#include "runtime/engines/exact/exact.hpp"
#include "runtime/engines/exact/tree/calibration.hpp"
#include "runtime/engines/exact/tree/filter.hpp"
#include "runtime/engines/exact/tree/potentials.hpp"

namespace sepset::exact {

// One elimination and the tasks that it answers. Its parts refer to each other, so it never moves.
struct CliqueTree {
  CliqueTree(const Reduction& source, Relevance kept, const Flags& left_out,
             std::span<const VarId> observable);

  // Finds a first order, once the problem is complete.
  void start_search(const Context& context);
  [[nodiscard]] const OrderCost& order_cost() const { return search->best().cost; }
  // About what planning and running it will take, in clique entries, by the order so far.
  [[nodiscard]] double work() const;
  // Finishes the search and, unless the order is far too costly, makes the plan.
  ExactCost finish(PlanOptions options, bool brief, const Context& context);
  // The same for filtering, with the tour.
  ExactCost finish(PlanOptions options, bool brief, const Timeline& timeline, const Flags& targets,
                   const Context& context);

  const Reduction& reduction;
  Relevance relevance;
  Problem problem;
  std::optional<OrderSearch> search;
  Plan plan;
  Potentials potentials{reduction, problem, plan};

  std::vector<std::size_t> tasks;  // all but marginals, which are the queries on one variable
  std::vector<Index> columns;      // for each of the first indicators, its place in a row
  std::optional<Tour> tour;        // its task filters
  bool draws = false;              // a task is a sample
  bool sums_in_map = false;        // its task is a marginal map
  // If positive, the order ignores which variables are maximized, the other indicators are on the
  // targets, and branch and bound may do this much work.
  double branching_work = 0;
};

// The number of entries that fill the memory.
double memory_entries(const Context& context);
// The cost of an order that gets no plan.
ExactCost cost_of_refusal(const OrderCost& cost);

// Whether the graph has helpers, and no zeros but in their definitions. Those rule nothing out.
bool only_helpers_have_zeros(const FactorGraph& graph);

// Whether the block is an image that is too large to plan quickly.
bool has_subgrid(const VariableBlock& block);

// Such an image is refused, before anything is built for all of it, if a small subgrid is
// already far too costly. Returns that cost. Both are in subgrid.cpp.
std::optional<ExactCost> find_hopeless_subgrid(const FactorGraph& graph, const VariableBlock& block,
                                               const Context& context);

// Marginal MAP by depth-first search over the targets (Park and Darwiche 2003). Since
//   max_x sum_y f(x, y) <= sum_y max_x f(x, y),
// elimination in any order bounds a partial assignment, and is exact for a full one.
// Sets the targets' positions and returns ln of their weight, or nothing if the tree's work runs
// out. In branch_and_bound.cpp.
std::optional<double> branch_and_bound(const CliqueTree& tree, Calibration& calibration,
                                       std::span<State> positions);

}  // namespace sepset::exact
