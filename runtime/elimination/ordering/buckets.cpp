#include "runtime/elimination/ordering/buckets.hpp"

namespace sepset::exact {
namespace {

// Counts a clique with a sparse table as (its listed entries) x (the other axes).
class SweptCliques {
 public:
  SweptCliques(const Hypergraph& graph, Buckets& buckets)
      : graph_(graph), buckets_(buckets), chains_(graph.densities.empty() ? 0 : graph.size()) {
    buckets.joined.assign(chains_.size(), kNone);
    buckets.swept.assign(chains_.size(), 0);
  }

  // Lets the bucket join the child with which it gains most. Returns whether the cost is in bounds.
  bool add(Index b, double separator_size, std::size_t neighbours, double bound) {
    const Index v = buckets_.order[b];
    const double entries = separator_size * graph_.cardinality[v];
    Chain alone{.entries = entries, .message = separator_size};
    for (const Index e : buckets_.edges[b]) {
      if (graph_.density_of(e) == 1) continue;
      double size = 1;
      for (const Index u : graph_.edges[e]) size *= graph_.cardinality[u];
      alone.take_table(graph_.density_of(e), size);
    }
    Chain& best = chains_[b] = alone;
    double gain = 0;
    buckets_.for_each_child(b, [&](Index child) {
      const Chain& below = chains_[child];
      buckets_.cost.entries += below.passing();
      buckets_.cost.separator_entries += below.message;
      // A smaller message is kept: choosing a state then reads fewer entries.
      const bool small = below.density < 1 && 2 * below.message < below.density * below.entries;
      if (small || graph_.stage[buckets_.order[child]] != graph_.stage[v]) return;
      Chain both = alone;
      both.entries = below.entries * (entries / below.message);
      both.written += below.written;
      both.take_table(below.density, below.table);
      const double saved = below.work() + below.passing() + alone.work() - both.work();
      if (both.density == 1 || saved <= gain) return;
      gain = saved;
      best = both;
      buckets_.joined[b] = child;
    });
    OrderCost& cost = buckets_.cost;
    cost.entries += best.work();
    if (const Index child = buckets_.joined[b]; child != kNone) {
      cost.entries -= chains_[child].work() + chains_[child].passing();
      cost.separator_entries -= chains_[child].message;
      buckets_.swept[child] = 1;
    }
    buckets_.swept[b] = best.density < 1 ? 1 : 0;
    cost.width = std::max(cost.width, static_cast<int>(neighbours));
    // The bucket may still be joined by a sparse parent, but that is not waited for.
    return cost.complete = cost.entries <= bound;
  }

 private:
  // The buckets of a clique so far.
  struct Chain {
    double entries = 0;
    double message = 0;
    double density = 1;  // of the sparsest table, which is swept
    double table = 0;    // its whole size
    double written = 0;  // the same of the other sparse tables

    void take_table(double its_density, double size) {
      written += its_density < density ? std::exchange(table, size) : size;
      density = std::min(density, its_density);
    }
    [[nodiscard]] double work() const { return entries * density + written; }
    // A dense clique is larger than its message, but a sweep need not be.
    [[nodiscard]] double passing() const { return density < 1 ? message : 0; }
  };

  const Hypergraph& graph_;
  Buckets& buckets_;
  std::vector<Chain> chains_;
};

}  // namespace

Buckets make_buckets(const Hypergraph& graph, std::vector<Index> order, double bound) {
  const Index count = graph.size();
  Buckets buckets{.order = std::move(order),
                  .bucket_of = Buffer<Index>(count),
                  .entries = Buffer<double>(count),
                  .parent = Buffer<Index>(count),
                  .first_child = Buffer<Index>(count, kNone),
                  .next_sibling = Buffer<Index>(count, kNone)};
  for (Index b = 0; b < count; ++b) buckets.bucket_of[buckets.order[b]] = b;
  Buffer<Index> homes(graph.edges.size());
  for (Index e = 0; e < homes.size(); ++e) homes[e] = buckets.first_bucket(graph.edges[e]);
  buckets.edges = Lists::by_key(homes, count);

  buckets.separators.reserve(count, graph.edges.total());
  Buffer<Index> seen_in(count, kNone);
  std::vector<Index> separator;
  SweptCliques swept(graph, buckets);
  for (Index b = 0; b < count; ++b) {
    const Index v = buckets.order[b];
    seen_in[v] = b;
    separator.clear();
    double size = 1;
    const auto take = [&](std::span<const Index> scope) {
      for (const Index u : scope) {
        if (std::exchange(seen_in[u], b) == b) continue;
        separator.push_back(u);
        size *= graph.cardinality[u];
      }
    };
    for (const Index e : buckets.edges[b]) take(graph.edges[e]);
    buckets.for_each_child(b, [&](Index child) { take(buckets.separators[child]); });
    const bool within = graph.densities.empty()
                            ? buckets.cost.add(size, separator.size(), graph.cardinality[v], bound)
                            : swept.add(b, size, separator.size(), bound);
    if (!within) break;
    buckets.separators.add(separator);
    buckets.entries[b] = size * graph.cardinality[v];
    const Index parent = buckets.parent[b] = buckets.first_bucket(separator);
    if (parent != kNone) buckets.next_sibling[b] = std::exchange(buckets.first_child[parent], b);
  }
  return buckets;
}

Cliques find_cliques(const Buckets& buckets, FunctionRef<bool(Index, Index, Index)> may_join) {
  Cliques cliques{Buffer<Index>(buckets.size()), Buffer<Index>(buckets.size(), kNone)};
  for (Index b = 0; b < buckets.size(); ++b) {
    cliques.bottom[b] = b;
    buckets.for_each_child(b, [&](Index child) {
      const bool fits = buckets.is_swept(b) || buckets.is_swept(child)
                            ? buckets.joined[b] == child
                            : buckets.separators[child].size() == buckets.separators[b].size() + 1;
      if (!fits || cliques.below[b] != kNone || !may_join(b, child, cliques.bottom[child])) return;
      cliques.below[b] = child;
      cliques.bottom[b] = cliques.bottom[child];
    });
  }
  return cliques;
}

}  // namespace sepset::exact
