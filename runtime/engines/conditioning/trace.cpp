#include "runtime/engines/conditioning/trace.hpp"

namespace sepset::conditioning {

Index Trace::find(const PartKey& key) const {
  Index node = heads_[key.low & (heads_.size() - 1)];
  while (node != kNone && nodes_[node].key != key) node = nodes_[node].next;
  return node;
}

void Trace::link(Index node) {
  if (nodes_[node].key == PartKey{}) return;
  nodes_[node].next = std::exchange(heads_[nodes_[node].key.low & (heads_.size() - 1)], node);
}

Index Trace::add_node(const PartKey& key, const std::array<Branch, 2>& branches) {
  const auto node = static_cast<Index>(nodes_.size());
  if (node == heads_.size()) {
    heads_.assign(2 * heads_.size(), kNone);
    for (Index old = 0; old < node; ++old) link(old);
  }
  nodes_.push_back({key, branches, exact::log_sum(branches[0].log_z, branches[1].log_z), kNone});
  link(node);
  return node;
}

void Trace::roll_back(Mark mark) {
  for (; nodes_.size() > mark.nodes; nodes_.pop_back()) {
    const Node& last = nodes_.back();
    if (last.key != PartKey{}) heads_[last.key.low & (heads_.size() - 1)] = last.next;
  }
  items_.resize(mark.items);
}

double Trace::bytes_to_grow() const {
  constexpr std::size_t kMostItems = std::size_t{1} << 29;
  if (std::max(nodes_.size(), items_.size()) > kMostItems) return kInfinity;
  return 2 * static_cast<double>((sizeof(Node) + 8) * nodes_.capacity() + 4 * items_.capacity());
}

// Each node's probability flows to its branches by their weights, and on to their items.
exact::Sums Trace::evaluate(const Clauses& formula, std::span<const Branch> roots) const {
  exact::Sums sums;
  for (const Branch& root : roots) sums.log_z = exact::log_sum(sums.log_z, root.log_z);
  if (formula.cells.empty() || sums.log_z == -kInfinity) return sums;
  Buffer<double> flows(nodes_.size(), 0.0);
  Buffer<double> literals(formula.log_weights.size(), 0.0);
  Buffer<double> free(formula.booleans(), 0.0);
  const std::array targets{literals.data(), free.data(), flows.data()};
  const auto spread = [&](const Branch& branch, double flow, double log_total) {
    const double share = flow * std::exp(branch.log_z - log_total);
    for (Index i = branch.begin; i < branch.end; ++i)
      targets[items_[i] % 4][items_[i] / 4] += share;
  };
  for (const Branch& root : roots) spread(root, 1, sums.log_z);
  for (std::size_t n = nodes_.size(); n-- > 0;) {
    if (flows[n] == 0) continue;
    for (const Branch& branch : nodes_[n].branches) spread(branch, flows[n], nodes_[n].log_z);
  }
  for (const Literal cell : formula.cells) {
    const double odds_against = std::exp(formula.log_weights[cell ^ 1] - formula.log_weights[cell]);
    sums.cells.push_back(std::min(1.0, literals[cell] + free[cell / 2] / (1 + odds_against)));
  }
  return sums;
}

}  // namespace sepset::conditioning
