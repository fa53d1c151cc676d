#include "runtime/formula/formula.hpp"

namespace sepset::formula {

Order::Order(std::span<const Scalar> roots, std::uint8_t only) {
  std::vector<std::pair<const Node*, std::size_t>> path;
  const auto enter = [&](Scalar scalar) {
    if (scalar.constant() || (scalar.depends() & only) != only) return;
    if (!positions.contains(scalar.node)) path.emplace_back(scalar.node, 0);
  };
  for (const Scalar root : roots) {
    enter(root);
    while (!path.empty()) {
      auto& [node, next] = path.back();
      if (next < node->inputs().size()) {
        enter(node->operands[next++]);
      } else {
        positions.emplace(node, nodes.size());
        nodes.push_back(node);
        path.pop_back();
      }
    }
  }
}

std::vector<std::uint32_t> Order::uses() const {
  std::vector<std::uint32_t> counts(nodes.size());
  for (const Node* node : nodes) {
    for (const Scalar operand : node->inputs()) {
      if (const auto at = positions.find(operand.node); at != positions.end()) ++counts[at->second];
    }
  }
  return counts;
}

std::vector<const Node*> leaves_of(Scalar root, Op op) {
  std::vector<const Node*> leaves = Order(root, kState).nodes;
  std::erase_if(leaves, [op](const Node* node) { return node->op != op; });
  return leaves;
}

}  // namespace sepset::formula
