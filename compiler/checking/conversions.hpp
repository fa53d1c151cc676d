#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "compiler/checking/specializer.hpp"

// A value in a place that calls for one kind of thing. Each throws Error if it is something else.
namespace sepset::semantics {

// "expected WANTED, but this is ...", or whatever is more to the point.
[[noreturn]] void mismatch(Specializer& s, const Value& value, std::string_view wanted,
                           std::string hint = {});
Diagnostic unknown_name(std::string_view name, Span span, std::span<const std::string> known);

// The state of one variable, or its value if it is real or int.
Scalar read_variable(Specializer& s, const Variables& variable, Span span, Op op = Op::variable);
Scalar number_of(Specializer& s, const Member& member);

Scalar as_number(Specializer& s, const Value& value);
// 0 or 1. A number will do if it is one of those.
Scalar as_condition(Specializer& s, const Value& value);
// A whole number of at least 0 that does not depend on a variable. `what` names it.
double as_count(Specializer& s, const Value& value, std::string_view what);
// For a variable with a finite domain, a state of a domain, or a boolean.
std::optional<Member> as_member(Specializer& s, const Value& value);

// For a site, or for what as_member accepts if its states are sites.
std::optional<Site> as_site(Specializer& s, const Value& value);

// A place that calls for a state.
struct Wanted {
  // What is no state of the domain is an error, or else gets position -1.
  enum class Strangers : std::uint8_t { refused, unless_written, allowed };

  DomainPtr domain;
  std::string phrase;  // "a state of 'rain'"
  Strangers strangers = Strangers::refused;
};
Scalar position_in(Specializer& s, const Value& value, const Wanted& wanted);
// The position of a name that can only be a state.
State position_of_name(std::string_view name, Span span, const Wanted& wanted);

// Whether one value is missing. A cell that names one of `states` is not.
Scalar is_missing(Specializer& s, const Value& value, const DomainPtr& states = nullptr);

// 1 where the two are the same number, state or text.
Scalar are_equal(Specializer& s, const Value& left, const Value& right, Span span);

// Where named states stand in their domain; nothing unless one of the two is such a state.
std::optional<std::array<Scalar, 2>> ranks_of(Specializer& s, const Value& left,
                                              const Value& right);

// What to write for a name that other languages have, or nothing.
std::string habit_hint(std::string_view name);

// A key of a domain, a map or a table, where a bare name is always a state.
Value evaluate_key(Specializer& s, const ast::Expr& key, const Local* locals);
// `{a, b}`, or the keys of a map.
DomainPtr domain_of_keys(Specializer& s, std::span<const ast::Expr> keys, const Local* locals);
// A domain, a range, or a list of distinct constants.
DomainPtr as_domain(Specializer& s, const Value& value);
// The axes that one size in a declaration stands for: a number, a domain, a grid or a shape.
void add_axes(Specializer& s, const Value& size, std::vector<Axis>& axes);
// The values in the order first seen, missing ones skipped.
DomainPtr distinct_values(Specializer& s, std::span<const Value> sources);

}  // namespace sepset::semantics
