#include "compiler/checking/expressions.hpp"

#include <fmt/core.h>

#include <array>
#include <numbers>

#include "compiler/checking/builtins.hpp"
#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/ranges.hpp"

namespace sepset::semantics {
namespace {

// In `x <= 0.3`, the constant is the state 3 * 0.1 of x, as it would be in evidence.
Value rounded_to_state(Specializer& s, const Value& value, const Value& other) {
  const auto* number = value.as<Number>();
  const auto* variable = other.as<Variables>();
  if (number == nullptr || variable == nullptr || !number->value.constant()) return value;
  const DomainPtr& domain = variable->declared->domain;
  if (domain->kind() != Domain::Kind::numeric) return value;
  const Scalar state = s.arena()->make(Op::locate, domain, number->value, value.span);
  if (!state.constant() || domain->number(static_cast<State>(state.value)) == number->value.value)
    return value;
  return {Number{domain->number(static_cast<State>(state.value))}, value.span};
}

bool is_comparison(ast::Op op) {
  using enum ast::Op;
  return op == equal || op == not_equal || op == less || op == less_equal || op == greater ||
         op == greater_equal;
}

Value apply_as_written(Specializer& s, ast::Op op, const Value& left, const Value& right,
                       Span span) {
  const auto numbers = [&](Op kind, bool swapped = false) {
    const Scalar a = as_number(s, left);
    const Scalar b = as_number(s, right);
    return Value(Number{s.make(kind, {swapped ? b : a, swapped ? a : b}, span), kind >= Op::equal},
                 span);
  };
  const auto ordered = [&](Op kind, bool swapped) {
    const std::optional<std::array<Scalar, 2>> ranks = ranks_of(s, left, right);
    if (!ranks) return numbers(kind, swapped);
    return Value(Number{s.make(kind, {(*ranks)[swapped ? 1 : 0], (*ranks)[swapped ? 0 : 1]}), true},
                 span);
  };
  const auto conditions = [&](Op kind) {
    return Value(Number{s.make(kind, {as_condition(s, left), as_condition(s, right)}), true}, span);
  };
  switch (op) {
    case ast::Op::logical_or:
      return conditions(Op::any);
    case ast::Op::logical_xor:
      return conditions(Op::not_equal);
    case ast::Op::logical_and:
      return conditions(Op::all);
    case ast::Op::equal:
      return {Number{are_equal(s, left, right, span), true}, span};
    case ast::Op::not_equal: {
      const Scalar same = are_equal(s, left, right, span);
      const Scalar differ =
          same.is(Op::equal)
              ? s.make(Op::not_equal, {same.node->operands[0], same.node->operands[1]})
              : s.make(Op::equal, {same, 0.0});
      return {Number{differ, true}, span};
    }
    case ast::Op::less:
      return ordered(Op::less, false);
    case ast::Op::less_equal:
      return ordered(Op::less_equal, false);
    case ast::Op::greater:
      return ordered(Op::less, true);
    case ast::Op::greater_equal:
      return ordered(Op::less_equal, true);
    case ast::Op::add:
      return numbers(Op::add);
    case ast::Op::subtract:
      return numbers(Op::subtract);
    case ast::Op::multiply:
      return numbers(Op::multiply);
    case ast::Op::divide:
      return numbers(Op::divide);
    case ast::Op::modulo:
      return numbers(Op::modulo);
    default:
      return numbers(Op::power);
  }
}

Value apply_operator(Specializer& s, ast::Op op, const Value& left, const Value& right, Span span) {
  if (!is_comparison(op) || left.is<Variables>() == right.is<Variables>())
    return apply_as_written(s, op, left, right, span);
  return apply_as_written(s, op, rounded_to_state(s, left, right), rounded_to_state(s, right, left),
                          span);
}

Value combine(Specializer& s, ast::Op op, Value left, Value right, Span span) {
  if (!is_sequence(left) && !is_sequence(right)) return apply_operator(s, op, left, right, span);
  const std::array<Value, 2> operands{std::move(left), std::move(right)};
  return broadcast(s, operands, span, [&](Specializer& inner, std::span<const Value> in) {
    return apply_operator(inner, op, in[0], in[1], span);
  });
}

// One overload for each kind of expression.
class Evaluator {
 public:
  Evaluator(Specializer& s, const Local* locals, Span span) : s_(s), locals_(locals), span_(span) {}

  Value operator()(const ast::Number& number) const { return {Number{number.value}, span_}; }
  Value operator()(const ast::Boolean& boolean) const {
    return {Number{boolean.value ? 1.0 : 0.0, true}, span_};
  }
  Value operator()(const ast::String& string) const { return {Text{string.value}, span_}; }
  Value operator()(const ast::Wildcard& /*wildcard*/) const {
    fail(span_, "'_' stands only for a table's key, or for evidence that a query withdraws");
  }

  Value operator()(const ast::Identifier& identifier) const {
    for (const Local* local = locals_; local != nullptr; local = local->outer) {
      if (local->name != identifier.name) continue;
      Value value = local->value;
      if (!value.is<Bare>()) value.span = span_;
      return value;
    }
    if (std::optional<Value> declared = s_.session.lookup(identifier.name, span_)) {
      return std::move(*declared);
    }
    if (s_.session.find(identifier.name) == nullptr) {
      if (std::optional<Value> builtin = builtin_value(identifier.name, span_)) {
        builtin->name = &identifier.name;
        return std::move(*builtin);
      }
    }
    return {Bare{identifier.name}, span_};
  }

  Value operator()(const ast::Unary& unary) const {
    const Value operand = value_of(*unary.operand);
    return broadcast(s_, {&operand, 1}, span_, [&](Specializer& s, std::span<const Value> in) {
      if (unary.op == ast::Op::negate) {
        return Value(Number{s.make(Op::negate, {as_number(s, in[0])}, span_)}, span_);
      }
      return Value(Number{s.make(Op::equal, {as_condition(s, in[0]), 0.0}), true}, span_);
    });
  }

  Value operator()(const ast::Binary& binary) const {
    Value left = value_of(*binary.left);
    Value right = value_of(*binary.right);
    if (binary.op != ast::Op::range_inclusive && binary.op != ast::Op::range_exclusive) {
      return combine(s_, binary.op, std::move(left), std::move(right), span_);
    }
    return make_range(s_, left, right, binary.op == ast::Op::range_inclusive, span_);
  }

  Value operator()(const ast::Chain& chain) const {
    Value result = value_of(chain.operands[0]);
    for (std::size_t k = 0; k < chain.ops.size(); ++k) {
      const ast::Op op = chain.ops[k];
      const ast::Expr& next = chain.operands[k + 1];
      const bool last = k + 1 == chain.ops.size();
      const Span span{span_.source, span_.begin, last ? span_.end : next.span.end};
      if ((op == ast::Op::logical_and || op == ast::Op::logical_or) && !is_sequence(result)) {
        result = {Number{short_circuit(op, as_condition(s_, result), next), true}, span};
      } else {
        result = combine(s_, op, std::move(result), value_of(next), span);
      }
    }
    return result;
  }

  Value operator()(const ast::If& branch) const {
    const Scalar condition = as_condition(s_, value_of(*branch.condition));
    if (condition.constant()) return value_of(condition.is(0.0) ? *branch.otherwise : *branch.then);
    std::vector<Value> options(2);
    options[1] = s_.guard(condition, [&] { return value_of(*branch.then); });
    options[0] = s_.guard(condition, [&] { return value_of(*branch.otherwise); });
    return {Choice{condition, make_items(std::move(options))}, span_};
  }

  Value operator()(const ast::Call& call) const { return evaluate_call(s_, call, span_, locals_); }
  Value operator()(const ast::Table& table) const {
    return evaluate_table(s_, table, span_, locals_);
  }

  Value operator()(const ast::Index& index) const {
    Value result = value_of(*index.base);
    const std::string_view name = index.base->span.text();
    for (auto next = index.indices.begin(); next != index.indices.end(); ++next) {
      Value position = value_of(*next);
      if (!position.is<Range>()) {
        result = index_into(s_, result, position, name, span_);
        continue;
      }
      std::vector<Value> rest{std::move(position)};
      while (++next != index.indices.end()) rest.push_back(value_of(*next));
      return slice_of(s_, result, rest, name, span_);
    }
    return result;
  }
  Value operator()(const ast::Field& field) const {
    return field_of(s_, value_of(*field.base), field.name, span_);
  }

  Value operator()(const ast::List& list) const { return make_list(values_of(list.items), span_); }
  Value operator()(const ast::NumberList& list) const {
    s_.session.charge(list.values.size() / 16, span_);
    return make_array({list.values.begin(), list.values.end()}, span_);
  }
  Value operator()(const ast::Set& set) const {
    return {Type{domain_of_keys(s_, set.items, locals_)}, span_};
  }
  Value operator()(const ast::Map& map) const {
    auto spans = std::make_shared<std::vector<Span>>();
    for (const ast::Expr& key : map.keys) spans->push_back(key.span);
    return {Map{domain_of_keys(s_, map.keys, locals_), make_items(values_of(map.values)), spans},
            span_};
  }
  Value operator()(const ast::Comprehension& comprehension) const {
    std::vector<Value> items;
    generate(s_, comprehension, locals_, [&](const Value& item) {
      if (items.size() == items.capacity()) {
        s_.session.context().require_memory(static_cast<double>(3 * items.size() * sizeof(Value)),
                                            "this list");
      }
      items.push_back(item);
    });
    return make_list(std::move(items), span_);
  }

 private:
  [[nodiscard]] Value value_of(const ast::Expr& expr) const { return evaluate(s_, expr, locals_); }

  [[nodiscard]] std::vector<Value> values_of(const std::vector<ast::Expr>& exprs) const {
    std::vector<Value> values;
    values.reserve(exprs.size());
    for (const ast::Expr& expr : exprs) values.push_back(value_of(expr));
    return values;
  }

  [[nodiscard]] Scalar short_circuit(ast::Op op, Scalar left, const ast::Expr& next) const {
    const bool conjunction = op == ast::Op::logical_and;
    const auto right = [&] { return Value(Number{as_condition(s_, value_of(next))}, next.span); };
    if (left.constant()) return left.is(0.0) == conjunction ? left : right().as<Number>()->value;
    const Value guarded = s_.guard(left, right);
    const auto* failure = guarded.as<Failure>();
    const Scalar second =
        failure != nullptr ? s_.arena()->failure(*failure->error) : guarded.as<Number>()->value;
    if (left.on_state()) {
      // Data that settles the answer keeps the variables out of the scope, on whichever side it is.
      const double settled = conjunction ? 0 : 1;
      const bool data = !is_open(second) && !second.failed();
      if (data && s_.demand(s_.make(Op::all, {s_.make(Op::valid, {second}),
                                              s_.make(Op::equal, {second, settled})}),
                            next.span, {}) != 0) {
        return settled;
      }
      return s_.make(conjunction ? Op::all : Op::any, {left, second});
    }
    return s_.pick(left,
                   conjunction ? std::array{Scalar(0.0), second} : std::array{second, Scalar(1.0)});
  }

  Specializer& s_;
  const Local* locals_;
  Span span_;
};

// The turns of a generator's clauses.
struct Turns {
  Specializer& s;
  const ast::Comprehension& generator;
  GuardedSink take;
  bool may_guard;

  void from(std::size_t level, const Local* locals, Scalar condition) const {
    const ast::Clauses& clauses = generator.clauses;
    if (level == clauses.binders.size()) return finish(locals, condition);
    const ast::Binder& binder = clauses.binders[level];
    const Session::Nested nested(s.session, binder.over->span);
    const Value over = evaluate(s, *binder.over, locals);
    if (may_guard && has_hidden_length(over)) {
      return for_each_candidate(s, over, [&](const Value& number, Scalar inside) {
        bind(level, locals, number, s.make(Op::all, {condition, inside}));
      });
    }
    const std::size_t length = length_of(s, over);
    s.session.charge(length, over.span);
    for (std::size_t k = 0; k < length; ++k)
      bind(level, locals, element_at(s, over, static_cast<double>(k), over.span), condition);
  }

  void bind(std::size_t level, const Local* locals, const Value& element, Scalar condition) const {
    std::vector<Local> names = bind_names(s, generator.clauses.binders[level], element);
    for (Local& name : names) name.outer = std::exchange(locals, &name);
    try {
      from(level + 1, locals, condition);
    } catch (Error& error) {
      for (const Local& name : names) {
        if (!error.in_value) break;
        error.diagnostic.notes.push_back(fmt::format("for {} = {}", name.name, show(name.value)));
      }
      throw;
    }
  }

  void finish(const Local* locals, Scalar condition) const {
    if (const ast::Expr* filter = generator.clauses.filter.get()) {
      const Scalar passes = as_condition(s, evaluate(s, *filter, locals));
      if (may_guard && passes.on_state() && !on_parameter(passes)) {
        condition = s.make(Op::all, {condition, passes});
      } else if (s.demand(passes, filter->span, "a filter") == 0) {
        return;
      }
    }
    take([&] { return evaluate(s, *generator.body, locals); }, condition);
  }
};

}  // namespace

Value evaluate(Specializer& s, const ast::Expr& expr, const Local* locals) {
  const Session::Nested nested(s.session, expr.span);
  if (s.intercept != nullptr) {
    if (std::optional<Value> value = (*s.intercept)(expr, locals)) return std::move(*value);
  }
  return std::visit(Evaluator(s, locals, expr.span), expr.node);
}

std::optional<Value> builtin_value(std::string_view name, Span span) {
  if (name == "pi") return Value(Number{std::numbers::pi}, span);
  if (name == "inf") return Value(Number{kInfinity}, span);
  if (name == "bool") return Value(Type{boolean_domain()}, span);
  if (name != "real" && name != "int") return std::nullopt;
  return Value(
      Type{std::make_shared<const Domain>(name == "real" ? Domain::real() : Domain::integer())},
      span);
}

void generate(Specializer& s, const ast::Comprehension& generator, const Local* locals,
              FunctionRef<void(const Value&)> take) {
  const auto at_once = [&](FunctionRef<Value()> body, Scalar /*always*/) { take(body()); };
  Turns{s, generator, at_once, false}.from(0, locals, 1.0);
}

void generate_guarded(Specializer& s, const ast::Comprehension& generator, const Local* locals,
                      GuardedSink take) {
  Turns{s, generator, take, true}.from(0, locals, 1.0);
}

std::vector<Local> bind_names(Specializer& s, const ast::Binder& binder, const Value& element) {
  const std::vector<ast::Name>& names = binder.names;
  if (names.size() == 1) return {{names[0].text, element}};
  if (!is_sequence(element) || length_of(s, element) != names.size()) {
    fail(binder.over->span,
         fmt::format("{} names need elements with {} parts each", names.size(), names.size()),
         "pairs come from edges(G), or from a list of pairs");
  }
  std::vector<Local> bound;
  bound.reserve(names.size());
  for (std::size_t k = 0; k < names.size(); ++k) {
    bound.push_back({names[k].text, element_at(s, element, static_cast<double>(k), names[k].span)});
  }
  return bound;
}

}  // namespace sepset::semantics
