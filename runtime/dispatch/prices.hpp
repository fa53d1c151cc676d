#pragma once

#include "runtime/graph/factor_graph.hpp"
#include "runtime/task.hpp"

// What the exact engines take, in about nanoseconds of one core. Prices are counted, so that no
// choice depends on the clock. bench/prices.cpp holds them to it.
namespace sepset {

// With its planning.
double price_of_elimination(const FactorGraph& graph, Task::Kind kind, const ExactCost& cost);
// If the graph suits a cut. Couplings far stronger than the unary terms make the paths longer.
double price_of_cut(const FactorGraph& graph);
// Of the two passes of belief propagation, if the graph is a forest.
double price_of_two_passes(const FactorGraph& graph, Task::Kind kind);

}  // namespace sepset
