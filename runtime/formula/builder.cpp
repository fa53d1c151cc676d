#include "runtime/formula/builder.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>

#include "runtime/formula/operations.hpp"
#include "runtime/support/random.hpp"

namespace sepset::formula {
namespace {

// The result, where the constants among the operands settle it.
std::optional<Scalar> fold(const Node& node) {
  const std::span<const Scalar> in = node.inputs();
  if (in.empty() || node.op == Op::parameter) return std::nullopt;
  if (node.op == Op::choose) {
    if (!in[0].constant()) return std::nullopt;
    return in[static_cast<std::size_t>(in[0].value) + 1];
  }
  if (std::ranges::all_of(in, [](Scalar s) { return s.constant(); })) {
    const auto operand = [&](std::size_t k) { return k < in.size() ? in[k].precise() : Precise(); };
    const Precise result = apply(node, operand(0), operand(1), operand(2));
    if (std::isnan(result.value)) return std::nullopt;
    return result;
  }
  switch (node.op) {
    case Op::valid:
      if (in[0].failed()) return 0.0;
      if (in[0].is(Op::input)) return 1.0;
      break;
    case Op::select:
      if (in[0].constant()) return in[in[0].value != 0 ? 1 : 2];
      break;
    case Op::all:
    case Op::any:
      if (!in[0].constant()) break;
      if ((in[0].value != 0) == (node.op == Op::all)) return in[1];
      return node.op == Op::all ? 0.0 : 1.0;
      break;
    case Op::add:
    case Op::multiply: {
      const double neutral = node.op == Op::add ? 0 : 1;
      if (in[0].is(neutral)) return in[1];
      if (in[1].is(neutral)) return in[0];
      break;
    }
    case Op::scale:
      if (in[0].is(0.0) || in[1].is(1.0)) return in[0];
      break;
    case Op::divide:
    case Op::check:
      if (in[1].is(1.0)) return in[0];
      break;
    default:
      break;
  }
  return std::nullopt;
}

}  // namespace

std::size_t Builder::Hash::operator()(const Node* node) const {
  std::uint64_t hash = (std::uint64_t{node->slot} << 8 | static_cast<std::uint8_t>(node->op)) ^
                       std::bit_cast<std::uintptr_t>(node->detail) << 16;
  for (const Scalar operand : node->operands) {
    hash = mix_bits(hash + std::bit_cast<std::uintptr_t>(operand.node) +
                    std::bit_cast<std::uint64_t>(operand.value + operand.rest));
  }
  return hash;
}

bool Builder::Same::operator()(const Node* a, const Node* b) const {
  return a->op == b->op && a->slot == b->slot && a->detail == b->detail &&
         std::equal(a->operands.begin(), a->operands.end(), b->operands.begin(), b->operands.end());
}

Scalar Builder::intern(const Node& node) {
  if (const auto known = nodes_.find(&node); known != nodes_.end()) return Scalar(*known);
  admit(node);
  std::pmr::polymorphic_allocator<> allocator(&memory_);
  auto* operands = allocator.allocate_object<Scalar>(node.operands.size());
  std::uninitialized_copy(node.operands.begin(), node.operands.end(), operands);
  Node* made = allocator.new_object<Node>(node);
  made->operands = {operands, node.operands.size()};
  made->depends = node.op == Op::input       ? kInstance
                  : node.op == Op::parameter ? kParameter
                  : node.op < Op::failure    ? kState
                                             : 0;
  for (const Scalar operand : made->inputs()) made->depends |= operand.depends();
  nodes_.insert(made);
  return Scalar(made);
}

Scalar Builder::make(const Node& node) {
  if (const std::optional<Scalar> folded = fold(node)) return *folded;
  if (node.op == Op::power && node.operands[1].is(2.0)) {
    const std::array twice{node.operands[0], node.operands[0]};
    return make({.op = Op::multiply, .operands = twice, .origin = node.origin});
  }
  if (node.op == Op::scale && node.operands[0].constant()) {
    return make({.op = Op::multiply, .operands = node.operands, .origin = node.origin});
  }
  return intern(node);
}

Scalar Builder::make(Node node, const std::shared_ptr<const void>& detail) {
  const std::size_t before = size();
  node.detail = detail.get();
  const Scalar made = make(node);
  if (size() > before && (details_.empty() || details_.back() != detail)) {
    details_.push_back(detail);
  }
  return made;
}

std::string_view Builder::keep(std::string_view text) {
  auto* copy = static_cast<char*>(memory_.allocate(text.size() + 1, 1));
  return {copy, text.copy(copy, text.size())};
}

Scalar Builder::remake(const Node& node, std::span<const Scalar> operands) {
  if (std::equal(operands.begin(), operands.end(), node.inputs().begin())) return Scalar(&node);
  Node changed = node;
  changed.operands = operands;
  return make(changed);
}

Scalar Builder::rewrite(Scalar root, Replacement replace) {
  const Order order(root);
  std::vector<Scalar> results;
  results.reserve(order.nodes.size());
  std::vector<Scalar> operands;
  for (const Node* node : order.nodes) {
    operands.clear();
    for (const Scalar operand : node->inputs()) {
      operands.push_back(operand.constant() ? operand : results[order[operand.node]]);
    }
    results.push_back(replace(*node, operands));
  }
  return results.empty() ? root : results.back();
}

std::vector<Scalar> Builder::rewrite_all(std::span<const Scalar> roots, Replacement replace) {
  const Node holder{.op = Op::choose, .operands = roots};
  std::vector<Scalar> results;
  rewrite(Scalar(&holder), [&](const Node& node, std::span<const Scalar> in) {
    if (&node != &holder) return replace(node, in);
    results.assign(in.begin(), in.end());
    return Scalar();
  });
  return results;
}

}  // namespace sepset::formula
