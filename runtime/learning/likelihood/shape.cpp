#include "runtime/learning/likelihood/shape.hpp"

#include <cmath>

#include "runtime/elimination/ordering/search.hpp"
#include "runtime/learning/likelihood/lone.hpp"

namespace sepset::learning {
namespace {

// None unless each variable shares one factor with one later variable, or is the last.
std::optional<Tree> as_tree(const Scopes& scopes, const exact::Buckets& buckets) {
  if (buckets.cost.width > 1) return std::nullopt;
  Tree tree;
  tree.nodes.reserve(buckets.size());
  std::vector<bool> has_child(buckets.size());
  for (Index b = 0; b < buckets.size(); ++b) {
    const Index v = buckets.order[b];
    Tree::Node node{.states = scopes.graph.cardinality[v],
                    .first_unary = static_cast<Index>(tree.unaries.size()),
                    .parent = buckets.parent[b],
                    .is_leaf = !has_child[b],
                    .belief = tree.scratch};
    for (const Index e : buckets.edges[b]) {
      const std::span<const Index> strides = scopes.strides[e];
      if (strides.size() == 1) {
        tree.unaries.push_back({e, strides[0]});
        ++node.unaries;
        continue;
      }
      if (node.edge != kNone) return std::nullopt;
      const std::size_t own = scopes.graph.edges[e][0] == v ? 0 : 1;
      node.edge = e;
      node.stride = strides[own];
      node.parent_stride = strides[1 - own];
    }
    tree.scratch += Tree::padded(node.states);
    tree.least_states = std::min(tree.least_states, node.states);
    tree.most_states = std::max(tree.most_states, node.states);
    if (node.parent != kNone) {
      node.is_first_child = !has_child[node.parent];
      has_child[node.parent] = true;
      tree.scratch += Tree::padded(scopes.graph.cardinality[buckets.order[node.parent]]);
    }
    tree.nodes.push_back(node);
  }
  return tree;
}

}  // namespace

Shape::Shape(Scopes scopes, double most_entries, const Context& context)
    : scopes_(std::move(scopes)) {
  if (!scopes_.patterns.empty()) sparse_tree_ = SparseTree::of(scopes_, context);
  if (sparse_tree_) {
    work_ = sparse_tree_->work();
    return;
  }
  constexpr double kEntriesPerVariable = 4096;  // a long model is not a wide one
  const double limit = most_entries + kEntriesPerVariable * scopes_.graph.size();
  exact::OrderSearch search(scopes_.graph, limit, context);
  search.improve();
  const exact::Buckets& buckets = search.best();
  if (!buckets.cost.complete || buckets.cost.entries > limit) throw TooWide{buckets.cost.entries};
  order_ = buckets.order;
  if (scopes_.patterns.empty()) tree_ = as_tree(scopes_, buckets);
  work_ = ((buckets.size() == 1 ? 5.0 : 30.0) * buckets.size() + 2.0 * factors() +
           buckets.cost.entries / 2) *
          (tree_ ? 1 : 5);
}

void Shape::expect(const Offset* offsets, std::span<const double> weights, TableMemory memory,
                   double* log_z, Buffer<double>& scratch, const Context& context) const {
  if (tree_ && is_lone(*tree_)) return expect_lone(*tree_, offsets, weights, memory, log_z);
  for (std::size_t c = 0; c < weights.size(); ++c, offsets += factors()) {
    if (sparse_tree_) {
      log_z[c] = sparse_tree_->expect(offsets, weights[c], memory, scratch, context);
      continue;
    }
    if (tree_) {
      if (scratch.size() < tree_->room()) scratch = Buffer<double>(tree_->room());
      log_z[c] = expect_on_tree(*tree_, offsets, weights[c], memory, scratch.data());
      if (!std::isnan(log_z[c])) continue;
    }
    std::call_once(joining_, [&] {
      cliques_ = std::make_unique<const CliquePlan>(
          scopes_, exact::make_buckets(scopes_.graph, order_, kInfinity));
    });
    log_z[c] = cliques_->expect(offsets, weights[c], memory, scratch, context);
  }
}

}  // namespace sepset::learning
