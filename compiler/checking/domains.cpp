
#include <fmt/core.h>

#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/limits.hpp"
#include "runtime/support/units.hpp"

namespace sepset::semantics {
namespace {

void require_few_states(double count, Span span) {
  if (count <= limits::kStates) return;
  fail(span, fmt::format("a domain of {} states is past the limit of {}", format_count(count),
                         format_count(limits::kStates)));
}

// Gathers states. They are numbers if all of them are, and otherwise names.
class StateList {
 public:
  explicit StateList(Specializer& s) : s_(s) {}

  // False if it is there already.
  bool add(const Value& given) {
    const Value& value = s_.decide(given, "a state");
    std::string text;
    std::optional<double> number;
    bool boolean = false;
    const auto* member = value.as<Member>();
    const auto* cell = value.as<Array>();
    if (value.is<Text>()) {
      text = show(value);
    } else if (member != nullptr && member->domain->kind() == Domain::Kind::named) {
      text = member->domain->text(static_cast<State>(constant(member->position, value.span)));
    } else if (cell != nullptr && cell->shape().empty() && cell->data->cells &&
               cell->data->cells->textual) {
      text = cell->data->cells->texts[static_cast<std::size_t>(constant(cell->offset, value.span))];
    } else {
      number = constant(as_number(s_, value), value.span) + 0.0;
      if (std::isinf(*number)) fail(value.span, "a state cannot be infinite");
      boolean =
          cell != nullptr ? cell->data->boolean : value.is<Number>() && value.as<Number>()->boolean;
      text = show({Number{*number, boolean}, {}});
      if (cell != nullptr && cell->data->cells) require_one_spelling(*number, *cell, value.span);
    }
    if (!seen_.insert(text).second) return false;
    require_few_states(static_cast<double>(seen_.size()), value.span);
    names_.push_back(std::move(text));
    if (number && !boolean) numbers_.push_back(*number);
    booleans_ += boolean ? 1 : 0;
    return true;
  }

  void add_once(const Value& value) {
    if (!add(value)) fail(value.span, fmt::format("'{}' is listed twice", show(value)));
  }

  DomainPtr finish() {
    if (booleans_ == 2 && names_.size() == 2 && names_[0] == "false") return boolean_domain();
    const bool numeric = !names_.empty() && numbers_.size() == names_.size();
    return std::make_shared<const Domain>(numeric ? Domain::numeric(std::move(numbers_))
                                                  : Domain::named(std::move(names_)));
  }

 private:
  double constant(Scalar scalar, Span span) { return s_.demand(scalar, span, "a state"); }

  // 1 and 1.0 are one number, but 1.1 and 1.10 may be two sections or versions.
  void require_one_spelling(double number, const Array& cell, Span span) {
    if (number == std::floor(number)) return;
    const auto row = static_cast<std::size_t>(constant(cell.offset, span));
    const std::string& text = cell.data->cells->texts[row];
    const std::string& first = spellings_.try_emplace(number, text).first->second;
    if (first == text) return;
    fail(span,
         fmt::format("'{}' at {} and the earlier '{}' could be one number or two labels", text,
                     cell.data->place(row), first),
         "write a number the same way each time, or start each label with a letter");
  }

  Specializer& s_;
  std::unordered_map<double, std::string> spellings_;
  std::unordered_set<std::string> seen_;
  std::vector<std::string> names_;
  std::vector<double> numbers_;
  int booleans_ = 0;
};

}  // namespace

Value evaluate_key(Specializer& s, const ast::Expr& key, const Local* locals) {
  if (const auto* name = std::get_if<ast::Identifier>(&key.node))
    return {Text{name->name}, key.span};
  return evaluate(s, key, locals);
}

DomainPtr domain_of_keys(Specializer& s, std::span<const ast::Expr> keys, const Local* locals) {
  StateList states(s);
  for (const ast::Expr& key : keys) {
    s.session.charge(10, key.span);
    states.add_once(evaluate_key(s, key, locals));
  }
  return states.finish();
}

DomainPtr as_domain(Specializer& s, const Value& value) {
  if (const auto* type = value.as<Type>()) return type->domain;
  if (const auto* range = value.as<Range>()) {
    const double count = s.demand(range->count, value.span, "a domain");
    require_few_states(count, value.span);
    return std::make_shared<const Domain>(
        Domain::range(s.demand(range->first, value.span, "a domain"), static_cast<State>(count)));
  }
  if (const auto* sites = value.as<Sites>()) {
    require_few_states(static_cast<double>(sites->grid.sites()), value.span);
    return std::make_shared<const Domain>(Domain::sites(sites->grid));
  }
  if (!is_sequence(value)) mismatch(s, value, "a domain, such as bool, {a, b} or 0..9");
  StateList states(s);
  for_each_leaf(s, value, [&](const Value& state) {
    if (is_missing(s, state).is(1.0)) as_number(s, state);
    states.add_once(state);
  });
  return states.finish();
}

bool names_real_domain(const ast::Expr& expr) {
  const auto* word = std::get_if<ast::Identifier>(&expr.node);
  return word != nullptr && (word->name == "positive" || word->name == "probability");
}

DomainPtr evaluate_domain(Specializer& s, const ast::Expr& expr) {
  if (names_real_domain(expr)) {
    const std::string& name = std::get<ast::Identifier>(expr.node).name;
    const Global* global = s.session.find(name);
    if (global == nullptr || global->function() != nullptr ||
        std::holds_alternative<ast::VarDecl>(global->statement->node)) {
      return std::make_shared<const Domain>(name == "positive" ? Domain::positive()
                                                               : Domain::probability());
    }
  }
  return as_domain(s, evaluate(s, expr, nullptr));
}

void add_axes(Specializer& s, const Value& size, std::vector<Axis>& axes) {
  const std::string text(size.span.text());
  const auto add = [&](double count) {
    if (count > limits::kVariables) {
      fail(size.span, fmt::format("a size of {} is past the limit of {} variables",
                                  format_count(count), format_count(limits::kVariables)));
    }
    axes.push_back({static_cast<std::size_t>(count), std::nullopt, text});
  };
  const auto* range = size.as<Range>();
  if (const auto* sites = size.as<Sites>()) {
    for (const std::size_t count : sites->grid.shape()) add(static_cast<double>(count));
  } else if (range != nullptr && range->first.is(0.0) && range->count.constant()) {
    add(range->count.value);
  } else if (range != nullptr || size.is<Type>()) {
    const DomainPtr labels = as_domain(s, size);
    if (!labels->finite()) fail(size.span, "only a finite domain can size an array");
    axes.push_back({static_cast<std::size_t>(labels->size()), *labels, text});
  } else {
    for_each_leaf(s, size, [&](const Value& count) {
      if (axes.size() >= limits::kNesting) fail(size.span, "this array has too many axes");
      add(as_count(s, count, "an array's size"));
    });
  }
}

DomainPtr distinct_values(Specializer& s, std::span<const Value> sources) {
  StateList states(s);
  for (const Value& source : sources) {
    for_each_leaf(s, source, [&](const Value& value) {
      s.session.charge(2, source.span);
      if (s.demand(is_missing(s, value), value.span, "a state") == 0) states.add(value);
    });
  }
  return states.finish();
}

}  // namespace sepset::semantics
