#include "runtime/formula/symbol.hpp"

#include <algorithm>
#include <array>

#include "runtime/formula/operations.hpp"

namespace sepset::formula {
namespace {

Symbol combine(Op op, std::initializer_list<Symbol> in, std::string_view text = {}) {
  std::array<Scalar, 3> operands;
  std::ranges::transform(in, operands.begin(), &Symbol::value);
  const Symbol* placed = std::ranges::find_if(in, [](Symbol x) { return x.builder != nullptr; });
  Node node{.op = op, .operands = {operands.data(), in.size()}, .text = text};
  if (placed == in.end()) {
    return apply(node, operands[0].precise(), operands[1].precise(), operands[2].precise()).value;
  }
  node.origin = placed->origin;
  return placed->with(placed->builder->make(node));
}

}  // namespace

Symbol of(Op op, Symbol a) { return combine(op, {a}); }
Symbol of(Op op, Symbol a, Symbol b) { return combine(op, {a, b}); }
Symbol of(Op op, Symbol a, Symbol b, Symbol c) { return combine(op, {a, b, c}); }

Symbol checked(Symbol value, Symbol condition, std::string_view complaint) {
  return combine(Op::check, {value, condition}, complaint);
}

Symbol operator-(Symbol a) {
  return a.value.is(Op::negate) ? a.with(a.value.node->operands[0]) : of(Op::negate, a);
}

}  // namespace sepset::formula
