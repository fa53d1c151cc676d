#include "compiler/grounding/listed_values.hpp"

#include <fmt/core.h>

#include <cmath>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/syntax/quote.hpp"
#include "runtime/support/units.hpp"

namespace sepset {
namespace {

using namespace semantics;

bool is_text(const Value& value) {
  if (const auto* member = value.as<Member>()) return member->domain->kind() == Domain::Kind::named;
  if (const auto* cell = value.as<Array>()) {
    return cell->shape().empty() && cell->data->cells && cell->data->cells->textual;
  }
  return value.is<Text>() || value.is<Bare>();
}

std::string number_source(Specializer& s, const Value& value) {
  const Scalar number = as_number(s, value);
  const double x = s.demand(number, value.span, "a value to sweep over");
  if (number.precise().out_of_range() || (number.rest != 0 && std::abs(x) == 1)) {
    fail(value.span, "a float cannot hold this number, so it cannot be swept over",
         "sweep over its logarithm, or its distance from 1");
  }
  const auto member = as_member(s, value);
  if (member && member->domain->kind() == Domain::Kind::boolean) return x == 0 ? "false" : "true";
  if (std::isinf(x)) return x < 0 ? "-inf" : "inf";
  return format_number(x);
}

std::string value_source(Specializer& s, const Value& value) {
  if (is_text(value)) return quote_string(show(value));
  const auto* map = value.as<Map>();
  if (map == nullptr && !is_sequence(value)) return number_source(s, value);
  const std::size_t length = length_of(s, value);
  s.session.charge(length, value.span);
  std::string text;
  for (std::size_t k = 0; k < length; ++k) {
    text += k == 0 ? "" : ", ";
    text += value_source(s, element_at(s, value, static_cast<double>(k), value.span));
    if (map != nullptr) text += ": " + value_source(s, map->items->values[k]);
  }
  return map != nullptr ? "{" + text + "}" : "[" + text + "]";
}

}  // namespace

std::vector<ListedValue> compile_list(const Model& model, const Environment* environment,
                                      const ast::Expr& list, std::size_t most,
                                      const Context& context) {
  Session session(model, environment, context);
  std::vector<ListedValue> values;
  session.run([&] {
    Specializer s(session, std::make_shared<const Frame>());
    const Value all = evaluate(s, list, nullptr);
    if (!is_sequence(all) && !all.is<Type>()) {
      mismatch(s, all, "a list or a range", "write the values as [0.1, 0.2], or as 1..5");
    }
    const std::size_t length = length_of(s, all);
    if (length == 0) fail(list.span, "this has no value to sweep over");
    if (length > most) {
      fail(list.span, fmt::format("this has {} values, past the limit of {}", format_count(length),
                                  format_count(most)));
    }
    for (std::size_t k = 0; k < length; ++k) {
      const Value value = element_at(s, all, static_cast<double>(k), list.span);
      std::string source = value_source(s, value);
      values.push_back({source, is_text(value) ? show(value) : source});
    }
  });
  return values;
}

}  // namespace sepset
