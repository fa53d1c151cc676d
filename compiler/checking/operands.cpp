#include "compiler/checking/operands.hpp"

#include <algorithm>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/elementwise.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/checking/ranges.hpp"

namespace sepset::semantics {
namespace {

// The range of hidden length that cuts each of the arrays, as in `w[0..<k] * y[0..<k]`; or null.
const Value* common_hidden_range(const Elementwise& arithmetic) {
  const Value* common = nullptr;
  for (const Elementwise::Operand& operand : arithmetic.operands()) {
    if (operand.indices.empty() && !is_sequence(operand.value)) continue;
    if (std::ranges::count_if(operand.indices, has_hidden_length) != 1) return nullptr;
    const Value& own = *std::ranges::find_if(operand.indices, has_hidden_length);
    if (common != nullptr && (common->as<Range>()->first != own.as<Range>()->first ||
                              common->as<Range>()->count != own.as<Range>()->count)) {
      return nullptr;
    }
    common = &own;
  }
  return common;
}

// False, with nothing taken, unless the argument is arithmetic on such slices.
bool take_hidden_slices(const BuiltinCall& call, GuardedSink take) {
  Specializer& s = call.s;
  const ast::Expr& argument = *call.arguments[0];
  if (std::ranges::none_of(operands_in(s.session, argument), is_written_slice)) return false;
  const std::optional<Elementwise> arithmetic = Elementwise::of(s, argument, call.locals);
  const Value* range = arithmetic ? common_hidden_range(*arithmetic) : nullptr;
  if (range == nullptr) return false;
  for_each_candidate(s, *range, [&](const Value& number, Scalar inside) {
    const auto element = [&](const Elementwise::Operand& operand) {
      if (operand.indices.empty()) return operand.value;
      std::vector<Value> indices = operand.indices;
      std::ranges::replace_if(indices, has_hidden_length, number);
      return slice_of(s, operand.value, indices,
                      std::get<ast::Index>(operand.expr->node).base->span.text(),
                      operand.expr->span);
    };
    take([&] { return arithmetic->evaluate_with(s, element); }, inside);
  });
  return true;
}

}  // namespace

void for_each_operand(const BuiltinCall& call, Scalar (&convert)(Specializer&, const Value&),
                      FunctionRef<void(Scalar operand, Scalar counts)> visit) {
  Specializer& s = call.s;
  const auto take = [&](FunctionRef<Value()> item, Scalar counts) {
    const auto flatten = [&] {
      for_each_leaf(s, item(), [&](const Value& leaf) { visit(convert(s, leaf), counts); });
    };
    if (counts.constant()) return flatten();
    const Value outcome = s.guard(counts, [&] {
      flatten();
      return Value();
    });
    if (const auto* failure = outcome.as<Failure>())
      visit(s.arena()->failure(*failure->error), counts);
  };
  if (const auto* generator = std::get_if<ast::Comprehension>(&call.arguments[0]->node)) {
    generate_guarded(s, *generator, call.locals, take);
  } else if (!take_hidden_slices(call, take)) {
    take([&] { return call.argument(0); }, 1.0);
  }
}

}  // namespace sepset::semantics
