#include "compiler/grounding/evidence_builder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/checking/families.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/evaluation/explain.hpp"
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
  const bool has_parts =
      declared.domain->grid() != nullptr && is_sequence(value) && length_of(s, value) > 0;
  const Scalar skip =
      is_missing(s, has_parts ? element_at(s, value, 0.0, value.span) : value, declared.domain);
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

// A list of numbers, such as the [3, 4] of a site.
bool is_place(const Value& value) {
  const auto* array = value.as<Array>();
  return array != nullptr && array->shape().size() == 1 && !array->data->cells;
}

// A slice, or any other list of variables.
bool is_list(Specializer& s, const Value& subject) {
  return subject.is<List>() ||
         (subject.is<Array>() && is_sequence(subject) && length_of(s, subject) == 0);
}

}  // namespace

void EvidenceBuilder::observe(Specializer& s, const ast::Expr& subject, const ast::Expr& value,
                              bool may_withdraw) {
  const Value variables = evaluate(s, subject, s.locals());
  if (may_withdraw && std::holds_alternative<ast::Wildcard>(value.node)) {
    withdraw(s, variables);
    return;
  }
  if (!is_list(s, s.decide(variables, role()))) {
    require_domain(*named_variables(s, variables, role()).declared, subject.span);
  }
  assign_list(s, variables, evaluate(s, value, s.locals()));
}

void EvidenceBuilder::withdraw(Specializer& s, const Value& subject) {
  if (is_list(s, subject)) {
    const std::size_t length = length_of(s, subject);
    s.session.charge(length, subject.span);
    for (std::size_t k = 0; k < length; ++k) withdraw(s, subject.as<List>()->items->values[k]);
    return;
  }
  const Variables variables = named_variables(s, subject, role());
  const std::size_t declaration = variables.declared->position;
  const auto count = static_cast<VarId>(product_of(variables.shape()));
  const VarId first = model_.variables[declaration].range.first +
                      static_cast<VarId>(variables.offset.value) * count;
  withdrawals_.push_back({declaration, {first, count}, subject.span});
}

void EvidenceBuilder::assign_list(Specializer& s, const Value& subject, const Value& given) {
  const Value& list = s.decide(subject, role());
  if (!is_list(s, list)) {
    const Variables variables = named_variables(s, list, role());
    require_domain(*variables.declared, subject.span);
    assign(s, variables, given);
    return;
  }
  const std::size_t length = length_of(s, list);
  const bool fills = mode_ == Mode::intervening && !is_sequence(given);
  if (!fills && (!is_sequence(given) || length_of(s, given) != length)) {
    fail(given.span, fmt::format("{} has {}, but this {}", mention(list.span.text()),
                                 counted(length, "element"),
                                 is_sequence(given) ? fmt::format("has {}", length_of(s, given))
                                                    : "is " + describe(given)));
  }
  for (std::size_t k = 0; k < length; ++k) {
    s.session.charge(4 + s.frame()->space.count / 64, given.span);
    assign_list(s, list.as<List>()->items->values[k],
                fills ? given : element_at(s, given, static_cast<double>(k), given.span));
  }
}

void EvidenceBuilder::assign(Specializer& s, const Variables& subject, const Value& given) {
  const Declared& declared = *subject.declared;
  const std::span<const std::size_t> shape = subject.shape();
  if (!assigned_.contains(declared.position)) {
    s.session.context().require_memory(
        static_cast<double>(2 * product_of(declared.shape) * sizeof(double)), "this evidence");
  }
  // One value sets all of an array that is intervened on, or given a start.
  const Grid* const sites = declared.domain->grid();
  const bool single = is_sequence(given) ? sites != nullptr && is_place(given) : !given.is<Map>();
  if (shape.empty() || (mode_ != Mode::observing && single)) {
    const Scalar found = observed_value(s, declared, given);
    require_known(found.depends(), given.span, "evidence");
    if (found.constant() && subject.offset.constant()) {
      const std::size_t count = product_of(shape);
      const auto first = static_cast<VarId>(subject.offset.value * static_cast<double>(count));
      record(declared, IndexColumn::affine(first, 1), Buffer<double>(count, found.value),
             given.span, false);
      return;
    }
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
  std::vector<std::size_t> own = shape_of(s, value);
  if (sites != nullptr && own.size() > shape.size()) own.pop_back();  // of each site's place
  if (!is_sequence(value) || !std::equal(own.begin(), own.end(), shape.begin(), shape.end())) {
    fail(value.span,
         fmt::format(
             "{} of '{}' has the shape {}, but this {}", role(), declared.name, format_shape(shape),
             is_sequence(value) ? "has the shape " + format_shape(own) : "is " + describe(value)));
  }
  const auto* array = value.as<Array>();
  if (array != nullptr && array->offset.constant() && subject.offset.constant() &&
      array->shape().size() == shape.size()) {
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
  Buffer<double>& held =
      assigned_.try_emplace(declared.position, Assigned{{}, span}).first->second.values;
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
    Error error(error_at(span, fmt::format("'{}' is {} both {} and {}",
                                           model_.name_of(variable.range.first + element[0]),
                                           mode_ == Mode::observing ? "observed as" : "set to",
                                           text(before), text(values[i]))),
                true);
    error.instance = per_instance ? i : 0;
    throw Error(error);
  });
}

Evidence EvidenceBuilder::finish(Evidence layer) {
  for (auto& [declaration, assigned] : assigned_) {
    const Variable& variable = model_.variables[declaration];
    std::vector<VarId> conflicts;
    if (mode_ != Mode::intervening) {
      conflicts = layer.observe_all(variable, std::move(assigned.values));
    } else {
      for_each_variable({variable.range}, [&, &values = assigned.values](VarId v) {
        const double value = values[v - variable.range.first];
        if (!std::isnan(value) && !layer.intervene(variable, v, value)) conflicts.push_back(v);
      });
    }
    if (conflicts.empty()) continue;
    fail(assigned.span,
         fmt::format("'{}' is given two different values", model_.name_of(conflicts[0])));
  }
  for (const Withdrawal& withdrawal : withdrawals_) {
    for_each_variable({withdrawal.range}, [&](VarId v) {
      if (layer.withdraw(model_.variables[withdrawal.declaration], v)) return;
      fail(withdrawal.span, fmt::format("'{}' is both observed and withdrawn", model_.name_of(v)));
    });
  }
  return layer;
}

}  // namespace sepset::semantics
