#pragma once

#include "runtime/engines/exact/tree/potentials.hpp"
#include "runtime/graph/timeline.hpp"

// Filtering on a junction tree. Each edge holds one message, and all of them point to one node, the
// focus. To move the focus from a to a neighbour b is to turn their message round:
//   m(a -> b) = sum over a - b of a's factors so far, times the messages from its other neighbours
// Each step moves it to the factors that arrive, and then to the targets. On a chain that is the
// forward algorithm. What holds from the start costs one pass inwards: the backward algorithm.
namespace sepset::exact {

// Where the focus has to go.
struct Tour {
  struct Reading {
    Index variable;  // by its local number
    Index home;      // the node that eliminates it
  };

  Buffer<Index> parents;      // per node; kNone for a root
  Buffer<Index> trees;        // per node
  std::vector<Index> roots;   // per tree
  Buffer<Index> arrivals;     // per factor of the problem
  Lists changed;              // per step but the first: the nodes where factors arrive, ascending
  ListsOf<Reading> readings;  // per step, by home
  // For each reading as it comes, and then for each tree's last focus: onto the axis that is read.
  Buffer<Index> walks;
  double entries = 0;    // in the cliques on the way, each time
  bool complete = true;  // else planning gave up

  [[nodiscard]] double bytes() const;
};

// Nested dissection of time: `order`, sorted by how late a halving of the steps parts a variable's
// factors. The tree's depth is then about log(steps), for cliques up to three times as wide.
std::vector<Index> dissect_time(const Problem& problem, const Timeline& timeline,
                                std::vector<Index> order);

// Gives up past `most_work`, in clique entries. Adds walks to the plan.
Tour plan_tour(const Problem& problem, Plan& plan, const Timeline& timeline, const Flags& targets,
               double most_work, const Context& context);

// Calls found(variable, weights) for each target in the problem, by its local number. It may start
// again, on logarithms. Throws NoAnswer if some step is impossible.
void run_filter(const Plan& plan, const Potentials& potentials, const Tour& tour,
                const Context& context, FunctionRef<void(Index, const double*)> found);

}  // namespace sepset::exact
