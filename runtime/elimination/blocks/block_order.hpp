#pragma once

#include "runtime/elimination/ordering/buckets.hpp"
#include "runtime/reduced_graph/reduced_graph.hpp"

namespace sepset::reduced {

struct OrderLimits {
  double bucket = 0;  // cells in one bucket, unless one of its own tables is about as large
  double total = 0;   // cells in all
  // Empty, or a number per variable. Where no variable can be eliminated, the one nearby with the
  // highest number is left out of the block. Without it, the order ends there.
  std::span<const float> dispensable;
  bool long_runs = true;  // whether a table with runs also earns a bucket of its size
};

// A greedy elimination order, smallest separator first, for as many of `members` as the limits
// allow. All other variables count as given.
std::vector<VarId> order_block(const ReducedGraph& graph, std::span<const VarId> members,
                               const OrderLimits& limits, const Context& context);

// The scopes of `factors`, on the variables that have a `place` other than kNone. Those are the
// `members`, and place[members[i]] is i.
exact::Hypergraph hypergraph_of(const ReducedGraph& graph, std::span<const VarId> members,
                                std::span<const Index> place, std::span<const Index> factors);

}  // namespace sepset::reduced
