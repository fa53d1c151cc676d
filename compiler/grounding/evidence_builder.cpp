#include "compiler/grounding/evidence_builder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/checking/families.hpp"
#include "compiler/grounding/plates.hpp"
#include "compiler/grounding/terms.hpp"

namespace sepset::semantics {
namespace {

constexpr double kSkipped = -kInfinity;  // NaN would be an error

// What Evidence holds for one value, or kSkipped for a missing one.
Scalar observed_value(Specializer& s, const Declared& declared, const Value& value) {
  if (const auto* choice = value.as<Choice>()) {
    return s.pick_options(*choice,
                          [&](const Value& option) { return observed_value(s, declared, option); });
  }
  require_known(dependence_of(value) & kParameter, value.span, "evidence");
  if ((dependence_of(value) & kState) != 0) {
    const bool also_a_state = value.name != nullptr && declared.domain->find_text(*value.name);
    fail(value.span, "evidence cannot depend on a variable",
         also_a_state ? fmt::format("quote it to mean the state: \"{}\"", *value.name) : "");
  }
  const Scalar skip = is_missing(s, value, declared.domain);
  if (skip.is(1.0)) return kSkipped;
  Scalar found;
  if (declared.domain->finite()) {
    found = position_in(s, value, {declared.domain, fmt::format("a state of '{}'", declared.name)});
  } else if (declared.domain->kind() == Domain::Kind::integer) {
    found = s.require_whole(as_number(s, value), value.span,
                            "an int variable takes a whole number, but this is {}");
  } else if (const Domain& domain = *declared.domain; domain.low() >= 0) {
    const std::string complaint =
        fmt::format("'{}' takes {}, but this is {{}}", declared.name, domain.describe_value());
    found =
        within(s, value, domain.low(), std::min(domain.high(), std::numeric_limits<double>::max()),
               s.arena()->keep(complaint));
  } else {
    found = as_number(s, value);
    found = s.make(Op::check, {found, s.make(Op::less, {s.make(Op::abs, {found}), kInfinity})},
                   value.span, "an observed value must be finite, but this is {}");
  }
  return s.make(Op::select, {skip, kSkipped, found});
}

// A variable without a domain has no value to hold, only the fact that it is observed.
void require_domain(const Declared& declared, Span span) {
  if (declared.domain->kind() != Domain::Kind::unspecified) return;
  fail(span, fmt::format("'{}' has no domain, so it cannot be observed", declared.name),
       "to condition on it, list it after the bar of a separated(...)");
}

}  // namespace

void EvidenceBuilder::observe(Specializer& s, const ast::Expr& subject, const ast::Expr& value,
                              bool may_withdraw) {
  const Variables variables =
      named_variables(s, evaluate(s, subject, s.locals()), "what is observed");
  const Declared& declared = *variables.declared;
  if (may_withdraw && std::holds_alternative<ast::Wildcard>(value.node)) {
    const auto count = static_cast<VarId>(product_of(variables.shape()));
    const VarId first = model_.variables[declared.position].range.first +
                        static_cast<VarId>(variables.offset.value) * count;
    withdrawals_.push_back({declared.position, {first, count}, subject.span});
    return;
  }
  require_domain(declared, subject.span);
  s.session.context().require_memory(
      static_cast<double>(2 * product_of(declared.shape) * sizeof(double)), "this evidence");
  assign(s, variables, evaluate(s, value, s.locals()));
}

void EvidenceBuilder::assign(Specializer& s, const Variables& subject, const Value& given) {
  const Declared& declared = *subject.declared;
  const std::span<const std::size_t> shape = subject.shape();
  if (shape.empty()) {
    const Scalar found = observed_value(s, declared, given);
    require_known(found.depends(), given.span, "evidence");
    const IndexColumn elements = column_of(s, subject.offset, 0);
    record(declared, elements, tabulate(found, s.frame()->space, s.session.context()).values,
           given.span, true);
    return;
  }

  const Value& value = s.decide(given, "evidence");
  const Value whole(subject, value.span);
  const auto* map = value.as<Map>();
  if (map != nullptr && declared.labels[subject.depth]) {
    for (State k = 0; k < map->keys->size(); ++k) {
      const Value key(Member{static_cast<double>(k), map->keys}, (*map->key_spans)[k]);
      assign(s, *index_into(s, whole, key, declared.name, key.span).as<Variables>(),
             map->items->values[k]);
    }
    return;
  }
  if (value.is<Bare>()) mismatch(s, value, {});
  const std::vector<std::size_t> own = shape_of(s, value);
  if (!is_sequence(value) || !std::equal(own.begin(), own.end(), shape.begin(), shape.end())) {
    fail(value.span, fmt::format("what is observed of '{}' has the shape {}, but this {}",
                                 declared.name, format_shape(shape),
                                 is_sequence(value) ? "has the shape " + format_shape(own)
                                                    : "is " + describe(value)));
  }
  const auto* array = value.as<Array>();
  if (array != nullptr && array->offset.constant() && subject.offset.constant()) {
    const std::size_t count = product_of(shape);
    const auto first = static_cast<VarId>(subject.offset.value * static_cast<double>(count));
    record(declared, IndexColumn::affine(first, 1),
           s.tabulate_range(count,
                            [&](Specializer& inner, Scalar k) {
                              return observed_value(inner, declared,
                                                    flat_element(inner, *array, k, value.span));
                            })
               .values,
           value.span, false);
    return;
  }
  for (std::size_t k = 0; k < shape[0]; ++k) {
    s.session.charge(20 + s.frame()->space.count / 64, value.span);
    const auto position = static_cast<double>(k);
    assign(s, *element_at(s, whole, position, value.span).as<Variables>(),
           element_at(s, value, position, value.span));
  }
}

void EvidenceBuilder::record(const Declared& declared, const IndexColumn& elements,
                             Buffer<double> values, Span span, bool per_instance) {
  const Variable& variable = model_.variables[declared.position];
  Buffer<double>& held = values_[declared.position];
  if (held.empty() && elements.kind == IndexColumn::Kind::affine && elements.step == 1 &&
      values.size() == variable.range.count) {
    held = std::move(values);
    std::replace(held.begin(), held.end(), kSkipped, Evidence::kUnobserved);
    return;
  }
  held.resize(variable.range.count, Evidence::kUnobserved);
  for_each_scope({&elements, 1}, values.size(), [&](std::size_t i, std::span<const VarId> element) {
    if (values[i] == kSkipped) return;
    const double before = std::exchange(held[element[0]], values[i]);
    if (std::isnan(before) || before == values[i]) return;
    const auto text = [&](double value) {
      return variable.domain.finite() ? variable.domain.text(static_cast<State>(value))
                                      : format_number(value);
    };
    Error error(error_at(span, fmt::format("'{}' is observed as both {} and {}",
                                           model_.name_of(variable.range.first + element[0]),
                                           text(before), text(values[i]))),
                true);
    error.instance = per_instance ? i : 0;
    throw Error(error);
  });
}

Evidence EvidenceBuilder::finish() {
  Evidence evidence;
  for (auto& [declaration, values] : values_) {
    // Nothing in a new layer can conflict.
    std::ignore = evidence.observe_all(model_.variables[declaration], std::move(values));
  }
  for (const Withdrawal& withdrawal : withdrawals_) {
    for_each_variable({withdrawal.range}, [&](VarId v) {
      if (evidence.withdraw(model_.variables[withdrawal.declaration], v)) return;
      fail(withdrawal.span, fmt::format("'{}' is both observed and withdrawn", model_.name_of(v)));
    });
  }
  return evidence;
}

}  // namespace sepset::semantics
