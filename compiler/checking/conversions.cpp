#include "compiler/checking/conversions.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/checking/collections.hpp"
#include "compiler/evaluation/explain.hpp"

namespace sepset::semantics {
namespace {

bool numbered_alike(const Grid& a, const Grid& b) {
  return a.cols == b.cols && a.volume() == b.volume() && (!a.volume() || a.height() == b.height());
}

using Strangers = Wanted::Strangers;

// What Session::cached keeps. Lookups come last, with one purpose for each kind of Strangers.
enum Purpose : std::uint8_t { counts_from_zero, distinct_texts, absences, lookups };

bool is_named(const Domain& domain) { return domain.kind() == Domain::Kind::named; }

// `{true, false}` is in the other order than bool, so its states are names; they still mean the
// same.
bool names_truth_values(const Domain& domain) {
  return is_named(domain) && domain.size() == 2 && domain.find_text("true") &&
         domain.find_text("false");
}

const Array* as_cell(const Value& value) {
  const auto* array = value.as<Array>();
  return array != nullptr && array->shape().empty() ? array : nullptr;
}

const Variables* as_variable(const Value& value) {
  const auto* variables = value.as<Variables>();
  return variables != nullptr && variables->shape().empty() ? variables : nullptr;
}

// The domain of whatever as_member accepts.
DomainPtr domain_of(const Value& value) {
  if (const auto* member = value.as<Member>()) return member->domain;
  if (const auto* number = value.as<Number>()) return number->boolean ? boolean_domain() : nullptr;
  const Variables* variable = as_variable(value);
  const bool finite = variable != nullptr && variable->declared->domain->finite();
  return finite ? variable->declared->domain : nullptr;
}

bool is_textual(const Value& value) {
  if (value.is<Text>() || value.is<Bare>()) return true;
  if (const Array* cell = as_cell(value)) return cell->data->cells && cell->data->cells->textual;
  const DomainPtr domain = domain_of(value);
  return domain && is_named(*domain);
}

Diagnostic stranger(std::string_view name, Span span, const Domain& domain,
                    std::string_view phrase) {
  const std::vector<std::string> booleans{"false", "true"};
  std::string hint = spelling_hint(name, domain == *boolean_domain() ? booleans : domain.names());
  if (hint.empty()) hint = "the choices are " + domain.describe();
  return error_at(span, fmt::format("'{}' is not {}", name, phrase), hint);
}

Scalar position_of_bare(Specializer& s, const Value& value, const Wanted& wanted) {
  const std::string_view name = value.as<Bare>()->name;
  if (wanted.domain->kind() == Domain::Kind::numeric) mismatch(s, value, wanted.phrase);
  const std::optional<State> state = wanted.domain->find_text(name);
  if (state && is_named(*wanted.domain)) return *state;
  Diagnostic error = stranger(name, value.span, *wanted.domain, wanted.phrase);
  if (!state && spelling_hint(name, wanted.domain->names()).empty()) {
    const std::string hint = spelling_hint(name, s.session.names());
    if (!hint.empty()) error.hint = hint;
  }
  throw Error(error);
}

// Where each of `count` things stands in the wanted domain.
template <class Position>
std::shared_ptr<NumberArray> make_lookup(Session& session, std::size_t count, Span span,
                                         Position position) {
  session.charge(count, span);
  auto lookup = std::make_shared<NumberArray>();
  lookup->values.resize(count);
  for (std::size_t k = 0; k < count; ++k) lookup->values[k] = position(k);
  return lookup;
}

double position_or(std::optional<State> state, Strangers strangers) {
  if (state) return *state;
  return strangers == Strangers::refused ? kNaN : -1;
}

Scalar position_of_member(Specializer& s, const Member& member, Span span, const Wanted& wanted) {
  const DomainPtr& from = member.domain;
  const DomainPtr& to = wanted.domain;
  if (*from == *to) return member.position;
  if (!is_named(*from) && !is_named(*to)) {
    return s.make(Op::locate, to, number_of(s, member), span, s.arena()->keep(wanted.phrase));
  }
  const auto lookup = s.session.cached(from, to, lookups + static_cast<int>(wanted.strangers), [&] {
    const auto made = make_lookup(s.session, from->size(), span, [&](std::size_t k) {
      return position_or(to->find_text(from->text(static_cast<State>(k))), wanted.strangers);
    });
    if (wanted.strangers != Strangers::allowed &&
        std::ranges::none_of(made->values, [](double at) { return at >= 0; })) {
      fail(span, fmt::format("none of the states {} is {}", from->describe(), wanted.phrase),
           "the choices are " + to->describe());
    }
    made->why = [from, to, phrase = wanted.phrase](std::size_t k, Span at) {
      return stranger(from->text(static_cast<State>(k)), at, *to, phrase);
    };
    return made;
  });
  return s.make(Op::gather, lookup, member.position, span);
}

std::optional<State> find_cell(const Constants& column, std::size_t row, const Domain& domain) {
  const double number = column.values[row];
  if (!is_named(domain) && !std::isnan(number)) return domain.find_number(number);
  const std::optional<State> state = domain.find_text(column.cells->texts[row]);
  return state || std::isnan(number) ? state
                                     : domain.find_text(show({Number{number, column.boolean}, {}}));
}

Scalar position_of_cell(Specializer& s, const Array& cell, Span span, const Wanted& wanted) {
  const std::shared_ptr<const Constants>& column = cell.data;
  const DomainPtr& to = wanted.domain;
  const auto lookup =
      s.session.cached(column, to, lookups + static_cast<int>(wanted.strangers), [&] {
        const auto made = make_lookup(s.session, column->values.size(), span, [&](std::size_t row) {
          const bool missing = column->cells->missing->values[row] != 0;
          return position_or(find_cell(*column, row, *to),
                             missing ? Strangers::refused : wanted.strangers);
        });
        made->why = [column, to, phrase = wanted.phrase](std::size_t row, Span at) {
          if (column->cells->missing->values[row] != 0)
            return missing_value(column->place(row), at);
          const std::string& text = column->cells->texts[row];
          Diagnostic error = stranger(text, at, *to, phrase);
          error.notes.push_back(fmt::format("'{}' comes from {}", text, column->place(row)));
          return error;
        };
        return made;
      });
  return s.make(Op::gather, lookup, cell.offset, span);
}

// A site of any grid, or a list such as [3, 4], by its place.
Scalar position_of_site(Specializer& s, const Value& value, const Wanted& wanted) {
  const std::vector<std::size_t> sizes = wanted.domain->grid()->shape();
  const std::optional<Site> site = as_site(s, value);
  if (site && site->grid.shape() == sizes) return site->index;
  if (site ? site->grid.shape().size() != sizes.size()
           : shape_of(s, value) != std::vector{sizes.size()}) {
    mismatch(s, value, wanted.phrase,
             sizes.size() == 2 ? "write a site as [row, col]" : "write it as [slice, row, col]");
  }
  constexpr std::array kFields{"slice", "row", "col"};
  Scalar position = 0.0;
  for (std::size_t a = 0; a < sizes.size(); ++a) {
    const ast::Name field{kFields[kFields.size() - sizes.size() + a], value.span};
    const Value place = site ? field_of(s, value, field, value.span)
                             : element_at(s, value, static_cast<double>(a), value.span);
    position = s.make(Op::step, {position, as_number(s, place), static_cast<double>(sizes[a])},
                      value.span, s.arena()->keep(wanted.domain->describe()));
  }
  return position;
}

DomainPtr texts_of(Specializer& s, const Array& cell, Span span) {
  return std::static_pointer_cast<const Domain>(
      s.session.cached(cell.data, nullptr, distinct_texts, [&] {
        const Cells& cells = *cell.data->cells;
        s.session.charge(cells.texts.size(), span);
        std::vector<std::string> texts;
        for (std::size_t row = 0; row < cells.texts.size(); ++row) {
          if (cells.missing->values[row] == 0) texts.push_back(cells.texts[row]);
        }
        std::sort(texts.begin(), texts.end());
        texts.erase(std::unique(texts.begin(), texts.end()), texts.end());
        return std::make_shared<const Domain>(Domain::named(std::move(texts)));
      }));
}

// A comparison of which one side is text, if `known` says what the texts may be.
std::optional<Scalar> compare_within(Specializer& s, const Value& known, const Value& other) {
  const std::string name = mention(known.span.text());
  if (const DomainPtr domain = domain_of(known)) {
    if (!is_named(*domain) && domain_of(other)) return std::nullopt;
    const Wanted wanted{domain, "a state of " + name, Strangers::unless_written};
    // Against a state, a variable is itself even if one of its states has its name.
    const Scalar own =
        domain_of(other) ? position_in(s, known, wanted) : as_member(s, known)->position;
    return s.make(Op::equal, {own, position_in(s, other, wanted)});
  }
  const Array* cell = as_cell(known);
  if (cell == nullptr || !cell->data->cells || domain_of(other)) return std::nullopt;
  if (other.is<Number>()) return std::nullopt;
  const Wanted wanted{texts_of(s, *cell, known.span), "a value of " + name, Strangers::allowed};
  return s.make(Op::equal, {position_in(s, known, wanted), position_in(s, other, wanted)});
}

}  // namespace

Diagnostic unknown_name(std::string_view name, Span span, std::span<const std::string> known) {
  std::string hint = habit_hint(name);
  if (hint.empty()) hint = spelling_hint(name, known);
  return error_at(span, fmt::format("unknown name '{}'", name), hint);
}

void mismatch(Specializer& s, const Value& value, std::string_view wanted, std::string hint) {
  const Value& shown = representative(value);
  if (const auto* failure = shown.as<Failure>()) throw Error(*failure->error);
  if (const auto* bare = shown.as<Bare>()) {
    if (s.session.find(bare->name) == nullptr) {
      throw Error(unknown_name(bare->name, shown.span, s.session.names()));
    }
    fail(shown.span, fmt::format("'{}' is a function", bare->name),
         fmt::format("call it: {}(...)", bare->name));
  }
  if (const DomainPtr domain = domain_of(shown);
      domain && is_named(*domain) && domain->size() > 0) {
    hint = domain->grid() != nullptr
               ? "take its '.row' or '.col', or use it as an index"
               : fmt::format("compare it with a state, as in '== {}', or use it as an index",
                             domain->names().back());
  }
  fail(
      value.span,
      fmt::format("expected {}, but {} is {}", wanted, mention(value.span.text()), describe(shown)),
      hint);
}

Scalar read_variable(Specializer& s, const Variables& variable, Span span, Op op) {
  const Declared& declared = *variable.declared;
  if (declared.domain->kind() == Domain::Kind::unspecified) {
    fail(span, fmt::format("'{}' has no domain, so it can only be joined by edges", declared.name),
         fmt::format("give it one where it is declared: 'var {} : bool'", declared.name));
  }
  // Instances in which the element does not exist fail here, for the guard to deal with.
  if (s.guarded() && s.demand(s.make(Op::valid, {variable.offset}), span, {}) == 0) {
    s.demand(variable.offset, span, {});
  }
  return s.arena()->make({.op = op,
                          .slot = static_cast<std::uint32_t>(declared.position),
                          .operands = {&variable.offset, 1},
                          .origin = origin_of(span)});
}

Scalar number_of(Specializer& s, const Member& member) {
  const Domain& domain = *member.domain;
  const auto is_identity = [&] {
    State state = 0;
    while (state < domain.size() && domain.number(state) == state) ++state;
    return state == domain.size();
  };
  const bool identity = domain.size() <= 256
                            ? is_identity()
                            : *std::static_pointer_cast<const bool>(s.session.cached(
                                  member.domain, nullptr, counts_from_zero,
                                  [&] { return std::make_shared<const bool>(is_identity()); }));
  return identity ? member.position : s.make(Op::number, member.domain, member.position, {});
}

Scalar as_number(Specializer& s, const Value& value) {
  if (const auto* number = value.as<Number>()) return number->value;
  if (const Array* cell = as_cell(value)) {
    return s.make(Op::gather, cell->data, cell->offset, value.span);
  }
  if (const auto* choice = value.as<Choice>()) {
    return s.pick_options(*choice, [&](const Value& option) { return as_number(s, option); });
  }
  if (const DomainPtr domain = domain_of(value)) {
    if (!is_named(*domain)) return number_of(s, *as_member(s, value));
    if (names_truth_values(*domain)) return as_condition(s, value);
  } else if (const Variables* variable = as_variable(value)) {
    return read_variable(s, *variable, value.span);
  }
  mismatch(s, value, "a number");
}

Scalar as_condition(Specializer& s, const Value& value) {
  if (const auto* choice = value.as<Choice>()) {
    return s.pick_options(*choice, [&](const Value& option) { return as_condition(s, option); });
  }
  const DomainPtr domain = domain_of(value);
  if (domain && *domain == *boolean_domain()) return as_member(s, value)->position;
  if (domain && names_truth_values(*domain)) {
    return s.make(Op::equal,
                  {as_member(s, value)->position, static_cast<double>(*domain->find_text("true"))});
  }
  const bool numeric =
      domain ? !is_named(*domain)
             : value.is<Number>() || as_cell(value) != nullptr || as_variable(value) != nullptr;
  if (!numeric)
    mismatch(s, value, "true or false",
             is_sequence(value) ? "all(...) or any(...) makes one condition of many" : "");
  const Scalar number = as_number(s, value);
  const Scalar is_bit =
      s.make(Op::any, {s.make(Op::equal, {number, 0.0}), s.make(Op::equal, {number, 1.0})});
  return s.make(Op::check, {number, is_bit}, value.span,
                "a condition must be true or false (or 1 or 0), but this is {}");
}

double as_count(Specializer& s, const Value& value, std::string_view what) {
  const double count = s.demand(as_number(s, value), value.span, what);
  if (count < 0 || count != std::floor(count) || std::isinf(count)) {
    fail_value(value.span, fmt::format("{} must be a whole number of at least 0, but this is {}",
                                       what, format_number(count)));
  }
  return count;
}

std::optional<Member> as_member(Specializer& s, const Value& value) {
  if (const auto* member = value.as<Member>()) return *member;
  const DomainPtr domain = domain_of(representative(value));
  if (!domain) return std::nullopt;
  if (const auto* number = value.as<Number>()) return Member{number->value, domain};
  if (const Variables* variable = as_variable(value)) {
    return Member{read_variable(s, *variable, value.span), domain};
  }
  bool alike = true;
  const Scalar position = s.pick_options(*value.as<Choice>(), [&](const Value& option) {
    const std::optional<Member> member = as_member(s, option);
    alike = alike && member && *member->domain == *domain;
    return alike ? member->position : Scalar();
  });
  if (!alike) return std::nullopt;
  return Member{position, domain};
}

std::optional<Site> as_site(Specializer& s, const Value& value) {
  if (const auto* site = value.as<Site>()) return *site;
  const DomainPtr domain = domain_of(representative(value));
  if (!domain || domain->grid() == nullptr) return std::nullopt;
  const std::optional<Member> member = as_member(s, value);
  return member ? std::optional(Site{*domain->grid(), member->position}) : std::nullopt;
}

State position_of_name(std::string_view name, Span span, const Wanted& wanted) {
  if (const std::optional<State> state = wanted.domain->find_text(name)) return *state;
  throw Error(stranger(name, span, *wanted.domain, wanted.phrase));
}

Scalar position_in(Specializer& s, const Value& value, const Wanted& wanted) {
  const Domain& domain = *wanted.domain;
  if (value.name != nullptr && is_named(domain) && domain.find_text(*value.name)) {
    const std::string& name = *value.name;
    const bool built_in = s.session.find(name) == nullptr && !s.session.model().find(name);
    if (built_in) return *domain.find_text(name);
    if (!value.span.text().starts_with('(')) {
      fail(
          value.span, fmt::format("'{}' is both a declared name and {}", name, wanted.phrase),
          fmt::format("quote it to mean the state: \"{}\"; put it in parentheses to mean the other",
                      name));
    }
  }
  if (value.is<Bare>()) return position_of_bare(s, value, wanted);
  if (const auto* text = value.as<Text>()) {
    if (wanted.strangers == Strangers::allowed) return domain.find_text(text->text).value_or(-1);
    return position_of_name(text->text, value.span, wanted);
  }
  if (const auto* choice = value.as<Choice>()) {
    return s.pick_options(*choice,
                          [&](const Value& option) { return position_in(s, option, wanted); });
  }
  if (domain.grid() != nullptr && !is_textual(value)) return position_of_site(s, value, wanted);
  const auto* number = value.as<Number>();
  if (number != nullptr && number->boolean && number->value.constant() && is_named(domain)) {
    return position_of_name(show(value), value.span, wanted);
  }
  if (const std::optional<Member> member = as_member(s, value)) {
    return position_of_member(s, *member, value.span, wanted);
  }
  const Array* cell = as_cell(value);
  if (cell != nullptr && cell->data->cells) return position_of_cell(s, *cell, value.span, wanted);
  if (cell == nullptr && number == nullptr && as_variable(value) == nullptr) {
    mismatch(s, value, wanted.phrase);
  }
  return s.make(Op::locate, wanted.domain, as_number(s, value), value.span,
                s.arena()->keep(wanted.phrase));
}

Scalar is_missing(Specializer& s, const Value& value, const DomainPtr& states) {
  if (const auto* choice = value.as<Choice>()) {
    return s.pick_options(*choice,
                          [&](const Value& option) { return is_missing(s, option, states); });
  }
  if (value.is<Variables>()) {
    fail(value.span, "missing(...) tests data, but this is a variable",
         "a term cannot depend on what is observed");
  }
  const Array* cell = as_cell(value);
  if (cell == nullptr) return 0.0;
  const Constants& data = *cell->data;
  if (!data.cells) {
    // A bad index has to stay an error.
    const Scalar element = s.arena()->make(Op::gather, cell->data, cell->offset, value.span);
    const Scalar absent = s.make(Op::equal, {s.make(Op::valid, {element}), 0.0});
    return s.make(Op::all, {s.make(Op::equal, {cell->offset, cell->offset}), absent});
  }
  std::shared_ptr<const void> flags = data.cells->missing;
  if (states && is_named(*states)) {
    flags = s.session.cached(cell->data, states, absences, [&] {
      return make_lookup(s.session, data.values.size(), value.span, [&](std::size_t row) {
        const bool missing = data.cells->missing->values[row] != 0;
        return missing && !states->find_text(data.cells->texts[row]) ? 1.0 : 0.0;
      });
    });
  }
  return s.make(Op::gather, flags, cell->offset, value.span);
}

std::optional<std::array<Scalar, 2>> ranks_of(Specializer& s, const Value& left,
                                              const Value& right) {
  const auto order_of = [](const Value& value) {
    const DomainPtr domain = domain_of(representative(value));
    return domain && is_named(*domain) && !names_truth_values(*domain) ? domain : nullptr;
  };
  const DomainPtr first = order_of(left);
  const DomainPtr second = order_of(right);
  if (!first && !second) return std::nullopt;
  if (first && second && *first != *second) {
    fail(right.span,
         fmt::format("the states {} and {} have no order in common", first->describe(),
                     second->describe()),
         "give both variables one domain, or compare each with a state");
  }
  if ((first ? first : second)->grid() != nullptr)
    fail((first ? left : right).span, "sites have no order", "compare their '.row' or '.col'");
  const Wanted wanted{first ? first : second,
                      "a state of " + mention((first ? left : right).span.text())};
  const auto rank = [&](const Value& value, bool own) {
    const std::optional<Member> member = own ? as_member(s, value) : std::nullopt;
    return member ? member->position : position_in(s, value, wanted);
  };
  return std::array{rank(left, first != nullptr), rank(right, second != nullptr)};
}

Scalar are_equal(Specializer& s, const Value& left, const Value& right, Span span) {
  if (const auto a = as_site(s, left), b = a ? as_site(s, right) : std::nullopt;
      b && numbered_alike(a->grid, b->grid)) {
    return s.make(Op::equal, {a->index, b->index});
  }
  if (is_textual(representative(left)) || is_textual(representative(right))) {
    if (const auto* choice = left.as<Choice>()) {
      return s.pick_options(*choice,
                            [&](const Value& option) { return are_equal(s, option, right, span); });
    }
    if (right.is<Choice>()) return are_equal(s, right, left, span);
    if (const std::optional<Scalar> same = compare_within(s, left, right)) return *same;
    if (const std::optional<Scalar> same = compare_within(s, right, left)) return *same;
    if (left.is<Text>() && right.is<Text>()) {
      return left.as<Text>()->text == right.as<Text>()->text ? 1.0 : 0.0;
    }
    if (left.is<Text>() || right.is<Text>())
      mismatch(s, left.is<Text>() ? right : left, "a string");
  }
  return s.make(Op::equal, {as_number(s, left), as_number(s, right)}, span);
}

}  // namespace sepset::semantics
