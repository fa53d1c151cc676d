#include "runtime/elimination/ordering/rotations.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace sepset::exact {
namespace {

class TreeBuilder {
 public:
  TreeBuilder(const Hypergraph& graph, const Buckets& buckets)
      : graph_(graph),
        buckets_(buckets),
        frozen_(buckets.size(), true),
        place_(graph.size(), kNone) {
    // Subtrees of narrow buckets stay as they are, and count as one table each.
    constexpr std::size_t kNarrow = 2;
    std::vector<Index> variables;
    for (Index b = 0; b < buckets.size(); ++b) {
      if (buckets.separators[b].size() > kNarrow) frozen_[b] = false;
      if (frozen_[b]) continue;
      if (buckets.parent[b] != kNone) frozen_[buckets.parent[b]] = false;
      variables.push_back(buckets.order[b]);
    }
    std::ranges::stable_sort(variables, {}, [&](Index v) { return graph.cardinality[v]; });
    for (std::size_t i = 0; i < variables.size(); ++i) {
      const State states = graph.cardinality[variables[i]];
      if (variable_at_.size() % 64 == 0 || states != graph.cardinality[variables[i - 1]]) {
        variable_at_.resize(64 * tree_.word_bits.size(), kNone);
        tree_.word_bits.push_back(static_cast<std::int32_t>(ProductTree::kBit * std::log2(states)));
      }
      place_[variables[i]] = static_cast<Index>(variable_at_.size());
      variable_at_.push_back(variables[i]);
    }
  }

  [[nodiscard]] double sweep_work() const {
    return (16 + 1.5 * static_cast<double>(words())) * static_cast<double>(leaves());
  }
  [[nodiscard]] std::size_t leaves() const {
    std::size_t count = 0;
    for (Index b = 0; b < buckets_.size(); ++b) {
      if (frozen_[b]) continue;
      for_each_leaf(b, [&](std::span<const Index>) { ++count; });
    }
    return count;
  }

  ProductTree& build() {
    std::vector<Index> node_of(buckets_.size(), kNone);
    for (Index b = 0; b < buckets_.size(); ++b) {
      if (frozen_[b]) continue;
      Index& product = node_of[b];
      const auto multiply = [&](Index node) {
        product = product == kNone ? node : add_node({product, node});
      };
      for_each_leaf(b, [&](std::span<const Index> scope) {
        const Index leaf = add_node({});
        for (const Index v : scope) tree_.set_of(leaf)[place_[v] / 64] |= bit_of(v);
        multiply(leaf);
      });
      buckets_.for_each_child(b, [&](Index child) {
        if (node_of[child] != kNone) multiply(node_of[child]);
      });
      if (product == kNone) continue;
      const Index v = buckets_.order[b];
      tree_.set_of(product)[place_[v] / 64] &= ~bit_of(v);
      if (buckets_.parent[b] == kNone) roots_.push_back(product);
    }
    return tree_;
  }

  // A variable goes at the product that does not pass it on.
  [[nodiscard]] std::vector<Index> order_of(ProductTree& tree) const {
    std::vector<Index> late;
    std::vector<bool> taken(graph_.size());
    for (std::vector<Index> pending = roots_; !pending.empty();) {
      const Index n = pending.back();
      pending.pop_back();
      const ProductTree::Node& node = tree.nodes[n];
      if (node.left == kNone) continue;
      pending.insert(pending.end(), {node.left, node.right});
      for (std::size_t w = 0; w < words(); ++w) {
        const std::uint64_t in = tree.set_of(node.left)[w] | tree.set_of(node.right)[w];
        for (std::uint64_t gone = in & ~tree.set_of(n)[w]; gone != 0; gone &= gone - 1) {
          late.push_back(variable_at_[64 * w + std::countr_zero(gone)]);
          taken[late.back()] = true;
        }
      }
    }
    std::vector<Index> order = buckets_.order;
    std::erase_if(order, [&](Index v) { return taken[v]; });
    order.insert(order.end(), late.rbegin(), late.rend());
    return order;
  }

 private:
  [[nodiscard]] std::size_t words() const { return tree_.word_bits.size(); }
  [[nodiscard]] std::uint64_t bit_of(Index v) const { return std::uint64_t{1} << place_[v] % 64; }

  // A table on one variable changes no product's size.
  template <class Visit>
  void for_each_leaf(Index b, Visit visit) const {
    for (const Index e : buckets_.edges[b]) {
      if (graph_.edges[e].size() > 1) visit(graph_.edges[e]);
    }
    buckets_.for_each_child(b, [&](Index child) {
      if (frozen_[child] && buckets_.separators[child].size() > 1)
        visit(buckets_.separators[child]);
    });
  }

  Index add_node(ProductTree::Node node) {
    const auto n = static_cast<Index>(tree_.nodes.size());
    tree_.sets.resize(tree_.sets.size() + words(), 0);
    for (std::size_t w = 0; node.left != kNone && w < words(); ++w) {
      tree_.set_of(n)[w] = tree_.set_of(node.left)[w] | tree_.set_of(node.right)[w];
      node.bits += tree_.word_bits[w] * std::popcount(tree_.set_of(n)[w]);
    }
    tree_.nodes.push_back(node);
    return n;
  }

  const Hypergraph& graph_;
  const Buckets& buckets_;
  std::vector<bool> frozen_;  // per bucket
  std::vector<Index> place_;  // per variable: its bit in a set
  std::vector<Index> variable_at_;
  std::vector<Index> roots_;
  ProductTree tree_;
};

}  // namespace

double sweep_work_of_annealing(const Hypergraph& graph, const Buckets& buckets) {
  return TreeBuilder(graph, buckets).sweep_work();
}

std::vector<Index> anneal_order(const Hypergraph& graph, const Buckets& buckets, std::size_t sweeps,
                                Random random, const Context& context) {
  constexpr double kFirst = 2;
  constexpr double kLast = 20;
  TreeBuilder builder(graph, buckets);
  ProductTree& tree = builder.build();
  for (std::size_t sweep = 0; sweep < sweeps; ++sweep) {
    if (sweep % 64 == 0) context.throw_if_stopped();
    const double coldness =
        kFirst + (kLast - kFirst) * static_cast<double>(sweep) / static_cast<double>(sweeps);
    rotate_nodes(tree, static_cast<std::int32_t>(ProductTree::kBit / coldness), random);
  }
  return builder.order_of(tree);
}

}  // namespace sepset::exact
