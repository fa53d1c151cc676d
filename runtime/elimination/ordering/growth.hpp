#pragma once

#include "runtime/elimination/ordering/buckets.hpp"
#include "runtime/support/context.hpp"

namespace sepset::exact {

// A greedy order for a graph with sparse tables, where fill misleads: in a tree of sums under
// shared parents, it would merge the sums before it touched a leaf. Each step takes the clique
// whose message is smallest for the tables that it uses up, and eliminates all the variables that
// occur only there. Empty if a message passes `bound`.
//
// Such a step is short-sighted where the leaves must take on other variables sooner or later. If
// `leaves_first`, hubs cost nothing and go last, and it is a last resort to merge two wide tables.
std::vector<Index> order_by_growth(const Hypergraph& graph, bool leaves_first, double bound,
                                   const Context& context);

}  // namespace sepset::exact
