#pragma once

#include "compiler/checking/specializer.hpp"

namespace sepset::semantics {

// Throws Error, or AlreadyReported.
Value evaluate(Specializer& s, const ast::Expr& expr, const Local* locals);

// `pi`, `inf`, `bool`, `real` or `int`.
std::optional<Value> builtin_value(std::string_view name, Span span);

// What a `var` or a `type` declares. Only here are `positive` and `probability` domains: elsewhere
// they may well be states.
DomainPtr evaluate_domain(Specializer& s, const ast::Expr& expr);
bool names_real_domain(const ast::Expr& expr);

// The body's value for each turn of the clauses.
void generate(Specializer& s, const ast::Comprehension& generator, const Local* locals,
              FunctionRef<void(const Value&)> take);

// The same where a variable may decide a filter or the end of a range. A turn counts only under its
// condition, so the body is left to be evaluated behind that guard.
using GuardedSink = FunctionRef<void(FunctionRef<Value()> body, Scalar condition)>;
void generate_guarded(Specializer& s, const ast::Comprehension& generator, const Local* locals,
                      GuardedSink take);

// What each of a binder's names stands for, given one element of what it runs over.
std::vector<Local> bind_names(Specializer& s, const ast::Binder& binder, const Value& element);

// `table(a, b) { ... }`: a choice among the rows that the constant subjects leave.
Value evaluate_table(Specializer& s, const ast::Table& table, Span span, const Local* locals);

}  // namespace sepset::semantics
