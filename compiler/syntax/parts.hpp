#pragma once

#include "compiler/syntax/ast.hpp"

namespace sepset::ast {

// Calls visit(expression) for each part of a node that neither declares nor binds a name, and in
// which every name is a plain use. A literal has no parts.
template <class Node, class Visit>
void for_each_part(const Node& node, Visit visit) {
  const auto each = [&]<class Part>(const Part& part) {
    if constexpr (std::is_same_v<Part, Expr>) {
      visit(part);
    } else if constexpr (std::is_same_v<Part, ExprPtr>) {
      visit(*part);
    } else {
      for (const Expr& item : part) visit(item);
    }
  };
  const auto all = [&](const auto&... parts) { (each(parts), ...); };
  if constexpr (std::is_same_v<Node, Unary>) all(node.operand);
  if constexpr (std::is_same_v<Node, Binary>) all(node.left, node.right);
  if constexpr (std::is_same_v<Node, Chain>) all(node.operands);
  if constexpr (std::is_same_v<Node, If>) all(node.condition, node.then, node.otherwise);
  if constexpr (std::is_same_v<Node, Index>) all(node.base, node.indices);
  if constexpr (std::is_same_v<Node, Field>) all(node.base);
  if constexpr (std::is_same_v<Node, List>) all(node.items);
  if constexpr (std::is_same_v<Node, Conditional>) all(node.child, node.distribution);
  if constexpr (std::is_same_v<Node, Definition>) all(node.child, node.value);
  if constexpr (std::is_same_v<Node, Potential>) all(node.value);
  if constexpr (std::is_same_v<Node, Observe>) all(node.subject, node.value);
  if constexpr (std::is_same_v<Node, Edges>) all(node.nodes);
}

}  // namespace sepset::ast
