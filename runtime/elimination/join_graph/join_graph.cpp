#include "runtime/elimination/join_graph/join_graph.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>

#include "runtime/elimination/ordering/search.hpp"
#include "runtime/support/memory.hpp"

namespace sepset::exact {
namespace {

using Scope = std::vector<Index>;

// A table looks no further back for a cluster, so that a hub costs linear time.
constexpr std::size_t kClustersTried = 16;

// A factor, or a cluster's message, that waits in its first bucket.
struct Waiting {
  Scope scope;
  double entries;
  Index source;
  bool is_message;
};

struct MiniBucket {
  Scope scope;
  std::vector<Index> factors;
  std::vector<Index> children;
};

std::size_t first_tried(std::size_t count) { return count - std::min(count, kClustersTried); }

// The cluster among `tried` that the table adds the fewest entries to, or none if it fits nowhere.
MiniBucket* find_room(const JoinGraph& graph, const Waiting& table, std::span<MiniBucket> tried,
                      ClusterLimit limit) {
  MiniBucket* best = nullptr;
  double least = kInfinity;
  Scope both;
  for (MiniBucket& cluster : tried) {
    both.clear();
    std::ranges::set_union(cluster.scope, table.scope, std::back_inserter(both));
    const double entries = graph.entries_on(both);
    const double growth = entries - graph.entries_on(cluster.scope);
    if (growth == 0) return &cluster;
    if (growth >= least || both.size() > limit.variables || entries > limit.entries) continue;
    least = growth;
    best = &cluster;
  }
  return best;
}

void add_table(MiniBucket& cluster, const Waiting& table) {
  Scope both;
  std::ranges::set_union(cluster.scope, table.scope, std::back_inserter(both));
  cluster.scope = std::move(both);
  (table.is_message ? cluster.children : cluster.factors).push_back(table.source);
}

// Large tables first, each to the cluster that it enlarges least. A second round knows from the
// start which tables found no room. That keeps small tables out of a cluster that is nearly full,
// whose message would leave the next bucket no room either.
std::vector<MiniBucket> split_bucket(const JoinGraph& graph, std::vector<Waiting> tables,
                                     ClusterLimit limit) {
  std::ranges::stable_sort(tables, std::greater(), &Waiting::entries);
  std::vector<MiniBucket> clusters;
  std::vector<bool> founds(tables.size());
  for (int round = 0; round < 2; ++round) {
    if (round > 0 && (clusters.size() < 2 || clusters.size() > kClustersTried)) break;
    clusters.clear();
    for (std::size_t t = 0; t < tables.size(); ++t) {
      if (founds[t]) add_table(clusters.emplace_back(), tables[t]);
    }
    for (std::size_t t = 0; t < tables.size(); ++t) {
      if (founds[t]) continue;
      MiniBucket* const room = find_room(
          graph, tables[t], std::span(clusters).subspan(first_tried(clusters.size())), limit);
      founds[t] = room == nullptr;
      add_table(room == nullptr ? clusters.emplace_back() : *room, tables[t]);
    }
  }
  return clusters;
}

// With the variable that is eliminated last, which crowds the next buckets least.
void pad_clusters(const JoinGraph& graph, std::span<MiniBucket> clusters, ClusterLimit limit) {
  Scope all;
  for (const MiniBucket& cluster : clusters)
    all.insert(all.end(), cluster.scope.begin(), cluster.scope.end());
  std::ranges::sort(all, std::greater());
  all.erase(std::unique(all.begin(), all.end()), all.end());
  for (MiniBucket& cluster : clusters.subspan(1)) {
    Scope& scope = cluster.scope;
    const auto extra =
        std::ranges::find_if(all, [&](Index b) { return !std::ranges::binary_search(scope, b); });
    if (extra == all.end() || scope.size() >= limit.variables ||
        graph.entries_on(scope) * graph.states[*extra] > limit.entries)
      continue;
    scope.insert(std::ranges::lower_bound(scope, *extra), *extra);
  }
}

// Each cluster joins the earlier one that it has most in common with.
void link_clusters(JoinGraph& graph, std::span<const MiniBucket> clusters, Index first) {
  struct Link {
    Scope scope;
    std::vector<Index> members;
  };
  std::vector<Link> links;
  Scope common;
  for (Index c = 1; c < clusters.size(); ++c) {
    Link best;
    for (auto other = static_cast<Index>(first_tried(c)); other < c; ++other) {
      common.clear();
      std::ranges::set_intersection(clusters[c].scope, clusters[other].scope,
                                    std::back_inserter(common));
      if (common.size() > best.scope.size()) best = {common, {first + other, first + c}};
    }
    const auto tried = std::span(links).subspan(first_tried(links.size()));
    const auto same = std::ranges::find_if(tried, [&](const Link& link) {
      return link.scope == best.scope && std::ranges::binary_search(link.members, best.members[0]);
    });
    if (same == tried.end()) {
      links.push_back(std::move(best));
    } else {
      same->members.push_back(first + c);
    }
  }
  for (const Link& link : links) {
    graph.link_scopes.add(link.scope);
    graph.link_members.add(link.members);
  }
}

}  // namespace

JoinGraph::JoinGraph(const Hypergraph& graph, std::span<const Index> variables, ClusterLimit limit)
    : order(variables.begin(), variables.end()),
      bucket_of(order.size()),
      first_cluster{0},
      first_link{0},
      settled(order.size(), true) {
  for (Index b = 0; b < buckets(); ++b) {
    bucket_of[order[b]] = b;
    states.push_back(graph.cardinality[order[b]]);
  }
  std::vector<std::vector<Waiting>> waiting(buckets());
  const auto post = [&](Scope scope, Index source, bool is_message) {
    const double size = entries_on(scope);
    const Index bucket = scope.front();
    waiting[bucket].push_back({std::move(scope), size, source, is_message});
  };
  for (Index f = 0; f < graph.edges.size(); ++f) {
    Scope scope;
    for (const Index v : graph.edges[f]) scope.push_back(bucket_of[v]);
    std::ranges::sort(scope);
    post(std::move(scope), f, false);
  }
  for (Index b = 0; b < buckets(); ++b) {
    std::vector<MiniBucket> clusters = split_bucket(*this, std::move(waiting[b]), limit);
    if (clusters.empty()) clusters.push_back({{b}});
    if (clusters.size() > 1) settled[b] = false;
    if (limit.padded) pad_clusters(*this, clusters, limit);
    link_clusters(*this, clusters, scopes.size());
    for (const MiniBucket& cluster : clusters) {
      const Scope& scope = cluster.scope;
      if (scope.size() > 1) {
        post({scope.begin() + 1, scope.end()}, scopes.size(), true);
        if (!settled[b]) settled[scope[1]] = false;
      }
      scopes.add(scope);
      factors.add(cluster.factors);
      children.add(cluster.children);
      const double size = entries_on(scope);
      entries += size;
      if (!settled[b]) unsettled_entries += size;
      largest = std::max(largest, size);
      width = std::max(width, scope.size() - 1);
    }
    first_cluster.push_back(scopes.size());
    first_link.push_back(link_members.size());
  }
}

double JoinGraph::entries_on(std::span<const Index> scope) const {
  double size = 1;
  for (const Index b : scope) size *= states[b];
  return size;
}

double JoinGraph::bytes() const {
  constexpr double kBytesPerCluster = 200;
  double shifts = 0;
  for (Index l = 0; l < link_scopes.size(); ++l) {
    shifts += entries_on(link_scopes[l]) * static_cast<double>(link_members[l].size());
  }
  return sizeof(double) * (2 * entries + 2 * largest + 2 * shifts) +
         kBytesPerCluster * scopes.size();
}

double JoinGraph::work() const {
  constexpr double kWorkPerEntry = 9;
  constexpr double kWorkPerCluster = 2500;
  return kWorkPerEntry * entries + kWorkPerCluster * scopes.size();
}

std::vector<Index> order_for_clusters(const Hypergraph& graph, double work,
                                      const Context& context) {
  // Past this, a greedy pass is slow, and clusters are so much smaller than cliques that its order
  // is no better than a sweep.
  constexpr double kWidest = 0x1p64;
  OrderSearch search(graph, kWidest, context);
  search.improve(work);
  return search.best().cost.complete ? search.best().order : sweep_order(graph);
}

JoinGraph choose_join_graph(const Hypergraph& graph, std::span<const Index> order,
                            std::optional<std::size_t> width, double work, const Context& context,
                            bool padded) {
  constexpr ClusterLimit kMost;
  JoinGraph best(graph, order,
                 {std::min(width.value_or(1) + 1, kMost.variables), kMost.entries, padded});
  work = std::max(work, 2 * best.work());  // what the narrowest costs is mostly overhead
  // Bisection on the binary logarithm of a cluster's entries.
  int low = 2;
  int high = std::min(std::ilogb(kMost.entries), std::ilogb(std::max(work, 1.0)));
  while (!width && low < high && !best.is_exact()) {
    context.throw_if_stopped();
    const int bits = (low + high + 1) / 2;
    JoinGraph wider(graph, order, {.entries = std::ldexp(1.0, bits), .padded = padded});
    if (wider.work() <= work && wider.bytes() <= memory_left(context) / 3) {
      best = std::move(wider);
      low = bits;
    } else {
      high = bits - 1;
    }
  }
  context.require_memory(best.bytes(), "the join graph");
  return best;
}

}  // namespace sepset::exact
