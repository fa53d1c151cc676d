#pragma once

#include <vector>

#include "runtime/graph/ids.hpp"
#include "runtime/support/function_ref.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::exact {

// Every variable of one stage is eliminated before any of the next.
enum class Stage : std::uint8_t { first, second, never };

// The shape of an elimination problem: an edge is the scope of a table.
struct Hypergraph {
  std::vector<State> cardinality;
  std::vector<Stage> stage;
  Lists edges;
  // Empty unless a table is sparse: the share of each edge's entries that a sweep goes through.
  std::vector<float> densities;

  [[nodiscard]] double density_of(Index e) const { return e < densities.size() ? densities[e] : 1; }
  // Of the latest edge.
  void set_density(double density) {
    if (density >= 1) return;
    densities.resize(edges.size(), 1);
    densities.back() = static_cast<float>(density);
  }
  [[nodiscard]] Index size() const { return static_cast<Index>(cardinality.size()); }
  Index add_variable(State states, Stage when = Stage::first) {
    cardinality.push_back(states);
    stage.push_back(when);
    return size() - 1;
  }
  // `scope` is in other numbers, which `local` translates. kNone leaves a variable out.
  void add_edge(std::span<const Index> scope, std::span<const Index> local) {
    for (const Index v : scope) {
      if (local[v] != kNone) edges.push(local[v]);
    }
    edges.close();
  }
};

struct OrderCost {
  double entries = 0;            // of the clique of each variable, as it is eliminated
  double separator_entries = 0;  // of the same cliques without that variable
  int width = 0;
  bool complete = true;  // else the count passed a bound and stopped there

  // Counts one elimination. Returns whether the total is still within `bound`.
  bool add(double separator_size, std::size_t neighbours, State cardinality, double bound) {
    entries += separator_size * cardinality;
    separator_entries += separator_size;
    width = std::max(width, static_cast<int>(neighbours));
    complete = entries <= bound;
    return complete;
  }
  [[nodiscard]] bool beats(const OrderCost& other) const {
    return complete && (!other.complete || entries < other.entries);
  }
};

// The bucket tree of an elimination order. Bucket b eliminates order[b], and comes before its
// parent. Only `cost` has meaning if that is not complete.
struct Buckets {
  OrderCost cost;
  std::vector<Index> order;
  Buffer<Index> bucket_of;  // per variable
  Lists edges;              // those whose first variable to go is the bucket's
  Lists separators;
  Buffer<double> entries;  // of the variable and its separator
  Buffer<Index> parent;
  Buffer<Index> first_child;
  Buffer<Index> next_sibling;
  // Empty unless a table is sparse. Buckets that would pass on a larger message than a sweep of its
  // entries are eliminated together, as one clique.
  Buffer<Index> joined;             // the child in the same such clique, or kNone
  std::vector<std::uint8_t> swept;  // whether the bucket is in one

  [[nodiscard]] bool is_swept(Index b) const { return !swept.empty() && swept[b] != 0; }
  [[nodiscard]] Index size() const { return static_cast<Index>(order.size()); }
  // That of the variable that goes first; kNone for an empty scope.
  [[nodiscard]] Index first_bucket(std::span<const Index> scope) const {
    Index first = kNone;
    for (const Index v : scope) first = std::min(first, bucket_of[v]);
    return first;
  }
  template <class Visit>
  void for_each_child(Index bucket, Visit visit) const {
    for (Index c = first_child[bucket]; c != kNone; c = next_sibling[c]) visit(c);
  }
};

// `order` has every variable.
Buckets make_buckets(const Hypergraph& graph, std::vector<Index> order, double bound);

// A bucket whose variables are all in a child's separator adds no clique, and may join that child.
// A clique is then a chain of buckets: it has the variables that they eliminate and the separator
// of the top one.
struct Cliques {
  Buffer<Index> bottom;  // per bucket: of its chain
  Buffer<Index> below;   // per bucket: the child that it joined, or kNone

  [[nodiscard]] bool is_top(const Buckets& buckets, Index b) const {
    return buckets.parent[b] == kNone || below[buckets.parent[b]] != b;
  }
};

// may_join(bucket, child, bottom of the child's chain) can forbid a join.
Cliques find_cliques(const Buckets& buckets, FunctionRef<bool(Index, Index, Index)> may_join);

}  // namespace sepset::exact
