#include "compiler/checking/elementwise.hpp"

#include <algorithm>

#include "compiler/checking/builtins.hpp"
#include "compiler/checking/collections.hpp"
#include "compiler/checking/expressions.hpp"

namespace sepset::semantics {
namespace {

bool works_by_element(const Session& session, const ast::Call& call, Span span) {
  const Builtin* builtin = resolve_call(session, call, span).builtin;
  if (builtin == nullptr || builtin->family != nullptr) return false;
  const bool of_several = builtin->op == Op::minimum || builtin->op == Op::maximum;
  return builtin->parameters[0] == "x" || builtin->name == "logit" || builtin->name == "atan2" ||
         (of_several && call.arguments.size() > 1);
}

// False if it has other parts than its operands.
bool find_operands(const Session& session, const ast::Expr& expr,
                   std::vector<const ast::Expr*>& found) {
  bool plain = true;
  const auto visit = [&](const ast::Expr& part) { plain &= find_operands(session, part, found); };
  const auto* binary = std::get_if<ast::Binary>(&expr.node);
  const auto* call = std::get_if<ast::Call>(&expr.node);
  if (std::holds_alternative<ast::Identifier>(expr.node) ||
      std::holds_alternative<ast::Index>(expr.node) ||
      std::holds_alternative<ast::Field>(expr.node)) {
    found.push_back(&expr);
  } else if (const auto* unary = std::get_if<ast::Unary>(&expr.node)) {
    visit(*unary->operand);
  } else if (const auto* chain = std::get_if<ast::Chain>(&expr.node)) {
    std::ranges::for_each(chain->operands, visit);
  } else if (binary != nullptr && binary->op != ast::Op::range_inclusive &&
             binary->op != ast::Op::range_exclusive) {
    visit(*binary->left);
    visit(*binary->right);
  } else if (call != nullptr && works_by_element(session, *call, expr.span)) {
    for (const ast::Argument& argument : call->arguments) visit(*argument.value);
  } else {
    return std::holds_alternative<ast::Number>(expr.node) ||
           std::holds_alternative<ast::Boolean>(expr.node) ||
           std::holds_alternative<ast::String>(expr.node);
  }
  return plain;
}

Elementwise::Operand operand_of(Specializer& s, const ast::Expr& expr, const Local* locals) {
  if (const auto* index = std::get_if<ast::Index>(&expr.node)) {
    std::vector<Value> indices;
    indices.reserve(index->indices.size());
    for (const ast::Expr& one : index->indices) indices.push_back(evaluate(s, one, locals));
    if (std::ranges::any_of(indices, &Value::is<Range>))
      return {&expr, evaluate(s, *index->base, locals), std::move(indices)};
  }
  return {&expr, evaluate(s, expr, locals)};
}

}  // namespace

std::vector<const ast::Expr*> operands_in(const Session& session, const ast::Expr& expr) {
  std::vector<const ast::Expr*> found;
  find_operands(session, expr, found);
  return found;
}

bool is_written_slice(const ast::Expr* expr) {
  const auto* index = std::get_if<ast::Index>(&expr->node);
  return index != nullptr && std::ranges::any_of(index->indices, [](const ast::Expr& one) {
           return std::holds_alternative<ast::Binary>(one.node);
         });
}

std::optional<Elementwise> Elementwise::of(Specializer& s, const ast::Expr& expr,
                                           const Local* locals) {
  std::vector<const ast::Expr*> found;
  Elementwise result(expr);
  try {
    if (!find_operands(s.session, expr, found)) return std::nullopt;
    for (const ast::Expr* operand : found)
      result.operands_.push_back(operand_of(s, *operand, locals));
  } catch (const Error&) {
    return std::nullopt;
  }
  return result;
}

Value Elementwise::evaluate_with(Specializer& s, FunctionRef<Value(const Operand&)> element) const {
  const Interception interception(s, [&](const ast::Expr& part, const Local*) {
    const auto operand = std::ranges::find(operands_, &part, &Operand::expr);
    return operand != operands_.end() ? std::optional(element(*operand)) : std::nullopt;
  });
  return evaluate(s, *expr_, nullptr);
}

Value element_of_slice(Specializer& s, const Elementwise::Operand& slice,
                       std::span<const Scalar> positions) {
  const std::string_view name = std::get<ast::Index>(slice.expr->node).base->span.text();
  Value element = slice.value;
  auto position = positions.begin();
  for (const Value& index : slice.indices) {
    element = index_into(s, element,
                         index.is<Range>() ? element_at(s, index, *position++, index.span) : index,
                         name, slice.expr->span);
  }
  for (; position != positions.end(); ++position)
    element = element_at(s, element, *position, slice.expr->span);
  return element;
}

}  // namespace sepset::semantics
