#pragma once

#include <optional>

#include "runtime/elimination/ordering/buckets.hpp"
#include "runtime/support/context.hpp"

namespace sepset::exact {

// The most that one cluster may hold, unless a single table is larger.
struct ClusterLimit {
  std::size_t variables = 40;
  double entries = 0x1p31;
  // A split-off cluster that has room takes one more of its bucket's variables. The links then hold
  // more, and loops that a split would cut are kept.
  bool padded = false;
};

// The buckets of an order, each split into clusters that keep within a limit (mini-buckets; Dechter
// and Rish 2003). A cluster sends its tables, less the bucket's variable, to a later cluster. Links
// join the clusters of a bucket in a tree. With no split, this is the exact bucket tree.
//
// Scopes list buckets, not variables, in ascending order. So a cluster's own comes first.
struct JoinGraph {
  JoinGraph(const Hypergraph& graph, std::span<const Index> variables, ClusterLimit limit);

  std::vector<Index> order;  // per bucket: its variable
  std::vector<Index> bucket_of;
  std::vector<State> states;         // per bucket
  std::vector<Index> first_cluster;  // per bucket, and one more
  std::vector<Index> first_link;     // the same
  std::vector<bool> settled;         // per bucket: nothing is split in it, or below it

  Lists scopes;  // per cluster
  Lists factors;
  Lists children;

  Lists link_scopes;  // what the members have in common
  Lists link_members;

  double entries = 0;            // in all clusters
  double unsettled_entries = 0;  // in those that each iteration visits
  double largest = 0;
  std::size_t width = 0;

  [[nodiscard]] Index buckets() const { return static_cast<Index>(order.size()); }
  [[nodiscard]] bool is_exact() const { return link_members.size() == 0; }
  [[nodiscard]] bool is_split(Index b) const { return first_cluster[b + 1] > first_cluster[b] + 1; }
  [[nodiscard]] double entries_on(std::span<const Index> scope) const;
  // Of a Propagation on it: its memory, and one iteration in about nanoseconds.
  [[nodiscard]] double bytes() const;
  [[nodiscard]] double work() const;
};

// An order of every variable, however wide the graph. The search spends about `work` at most.
std::vector<Index> order_for_clusters(const Hypergraph& graph, double work, const Context& context);

// With clusters of `width` + 1 variables, if that is given; else with the largest that keep an
// iteration within `work` and the tables within a third of the free memory. Throws NoAnswer
// (too_large) if the tables do not fit at all.
JoinGraph choose_join_graph(const Hypergraph& graph, std::span<const Index> order,
                            std::optional<std::size_t> width, double work, const Context& context,
                            bool padded = false);

}  // namespace sepset::exact
