#include "compiler/lowering/smoothness.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "compiler/evaluation/term_expression.hpp"
#include "runtime/formula/operations.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset::semantics {
namespace {

constexpr std::string_view kCondition = "a condition";

// An operand in which an operation jumps.
struct Jump {
  Scalar operand;
  std::string use;
};

// A distribution's own formula may test its parameters, as for 0^0. It jumps only where they move
// the end of its support past a variable or another parameter.
std::optional<Jump> moving_support(Scalar condition) {
  for (const Node* node : Order(condition, kParameter).nodes) {
    if (node->op != Op::less && node->op != Op::less_equal) continue;
    if (std::ranges::all_of(node->operands, is_open)) {
      return Jump{Scalar(node), "the end of a distribution's range"};
    }
  }
  return std::nullopt;
}

std::optional<Jump> jump_in(const Node& node) {
  const Scalar whole(&node);
  const Scalar first = node.operands[0];
  switch (node.op) {
    case Op::select:
      if (!on_parameter(first)) return std::nullopt;
      if (node.origin.source != nullptr) return moving_support(first);
      return Jump{first, std::string(kCondition)};
    case Op::choose:
    case Op::gather:
    case Op::parameter:
      return on_parameter(first) ? std::optional(Jump{first, "an index or a table's subject"})
                                 : std::nullopt;
    case Op::floor:
    case Op::ceil:
    case Op::round:
    case Op::modulo:
      return Jump{whole, fmt::format("'{}'", formula::operation_of(node.op).name)};
    case Op::all:
    case Op::any:
      return Jump{whole, std::string(kCondition)};
    default:
      if (formula::operation_of(node.op).rounding != formula::Rounding::jumps) return std::nullopt;
      return Jump{whole, "a comparison"};
  }
}

[[noreturn]] void refuse_jump(const Model& model, const Term& term, const Jump& jump) {
  const std::vector<const Node*> nodes = Order(jump.operand, kParameter).nodes;
  const Node& first = **std::ranges::find(nodes, Op::parameter, &Node::op);
  const bool placed =
      jump.operand.node->origin.source != nullptr && !jump.operand.is(Op::parameter);
  fail(placed ? span_of(*jump.operand.node) : term.expression->span,
       fmt::format("'{}' cannot be fitted, because {} makes this jump as it changes",
                   model.parameters[first.slot].name, jump.use),
       fmt::format("write something smooth, such as sigmoid((x - cut) / width), make it a 'var' "
                   "with a finite domain, or fix it with {}",
                   vocabulary().constants));
}

}  // namespace

void require_smooth(const Model& model, const Term& term) {
  const Scalar root = term.expression->formula;
  if (!on_parameter(root)) return;
  if (term.kind == Term::Kind::deterministic) refuse_jump(model, term, {root, "':='"});
  if (term.expression->meaning == TermExpression::Meaning::condition) {
    refuse_jump(model, term, {root, "'require'"});
  }
  const Order order(root, kParameter);
  std::vector<bool> counts(order.nodes.size());  // towards the value, and not only in a check
  counts.back() = true;
  for (const Node* node : std::views::reverse(order.nodes)) {
    if (!counts[order[node]]) continue;
    if (const std::optional<Jump> jump = jump_in(*node)) refuse_jump(model, term, *jump);
    const std::span<const Scalar> in = node->operands;
    for (const Scalar operand : node->op == Op::check    ? in.first(1)
                                : node->op == Op::select ? in.subspan(1)
                                                         : in) {
      if (on_parameter(operand)) counts[order[operand.node]] = true;
    }
  }
}

}  // namespace sepset::semantics
