#include "compiler/grounding/quantities.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "compiler/checking/builtins.hpp"
#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/elementwise.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/evaluation/term_expression.hpp"
#include "compiler/grounding/repetition.hpp"
#include "compiler/grounding/terms.hpp"

namespace sepset::semantics {
namespace {

constexpr std::size_t kMostKeptSums = 4096;  // in one quantity
constexpr double kLongestChain = 1U << 15;   // addends; their total takes time as the square
constexpr double kMostWrittenOut = 1U << 17;

// With the labels of an array of variables that it is worked out from, if there is one.
std::vector<Axis> axes_for(Specializer& s, std::span<const std::size_t> shape,
                           const ast::Expr& expr) {
  for (const ast::Expr* operand : operands_in(s.session, expr)) {
    if (!std::holds_alternative<ast::Identifier>(operand->node)) continue;
    const Value value = evaluate(s, *operand, nullptr);
    const auto* variables = value.as<Variables>();
    if (variables == nullptr || !std::ranges::equal(variables->shape(), shape)) continue;
    const std::vector<Axis>& all = s.session.model().variables[variables->declared->position].axes;
    return {all.begin() + static_cast<std::ptrdiff_t>(variables->depth), all.end()};
  }
  std::vector<Axis> axes;
  for (const std::size_t size : shape) axes.push_back({size});
  return axes;
}

// An instance that holds a long sum itself is no addend for a plate.
bool is_local(Scalar formula) {
  return leaves_of(formula, Op::variable).size() <= kShortSum &&
         leaves_of(formula, Op::axis).empty();
}

bool lists_variables(const Value& value) {
  const auto* list = value.as<List>();
  return value.is<Variables>() ||
         (list != nullptr && std::ranges::all_of(list->items->values, lists_variables));
}

class QuantityGrounder {
 public:
  QuantityGrounder(Session& session, Span span)
      : s_(session, std::make_shared<const Frame>()), quantity_{.span = span} {}

  // False if it only lists variables, and `even_variables` is not set.
  bool ground(const ast::Expr& expr, bool keep_sums, bool even_variables) {
    if (ground_as_plate(expr, even_variables)) return true;
    if (keep_sums) s_.keep_sum = [&](const BuiltinCall& call) { return keep(call); };
    const Value value = evaluate(s_, expr, nullptr);
    const bool is_empty = is_sequence(value) && length_of(s_, value) == 0;
    if (!even_variables && (lists_variables(value) || is_empty)) return false;

    const std::vector<std::size_t> shape = shape_of(s_, value);
    quantity_.axes = axes_for(s_, shape, expr);
    add_elements(value, shape);
    const auto* number = value.as<Number>();
    quantity_.is_condition = number != nullptr && number->boolean;
    return true;
  }

  void ground(const Target& target) {
    const Variable& variable = s_.session.model().variables[target.variable];
    Variables variables{declared_from(variable, target.variable)};
    if (target.element) {
      variables.depth = variable.axes.size();
      variables.offset = static_cast<double>(*target.element - variable.range.first);
    } else {
      quantity_.axes = variable.axes;
    }
    add_plate(over_elements(s_, Value(variables, quantity_.span)), true);
  }

  [[nodiscard]] double longest_sum() const { return longest_sum_; }
  Quantity take() { return std::move(quantity_); }

 private:
  Term term_of(Specializer& s, Scalar formula) const {
    return ground_energy(s, formula, quantity_.span, quantity_.span);
  }

  void add_elements(const Value& value, std::span<const std::size_t> shape) {
    const bool ragged = shape.empty() ? is_sequence(value)
                                      : !is_sequence(value) || length_of(s_, value) != shape[0];
    if (ragged) fail(quantity_.span, "this list has no shape, because its elements differ in size");
    if (shape.empty()) {
      const auto place = static_cast<VarId>(quantity_.elements.size());
      quantity_.elements.push_back({term_of(s_, as_number(s_, value)), IndexColumn::single(place)});
      return;
    }
    constexpr double kBytesPerElement = 1024;
    s_.session.charge(shape[0], value.span);
    s_.session.context().require_memory(kBytesPerElement * static_cast<double>(shape[0]),
                                        "this list");
    for (std::size_t k = 0; k < shape[0]; ++k) {
      add_elements(element_at(s_, value, static_cast<double>(k), value.span), shape.subspan(1));
    }
  }

  bool ground_as_plate(const ast::Expr& expr, bool even_variables) {
    std::optional<Repetition> plate = over_elements(s_, frame_within(s_, nullptr), expr, nullptr);
    if (const auto* generator = std::get_if<ast::Comprehension>(&expr.node)) {
      plate = over_clauses(s_, frame_within(s_, nullptr), *generator);
      if (plate->frames.size() != 1) return false;  // several would not be in order
      plate->shape = {plate->count()};
      Frame frame = *plate->frames[0];
      frame.space.inputs.push_back({IndexColumn::affine(0, 1)});
      plate->frames[0] = std::make_shared<const Frame>(std::move(frame));
    }
    if (!plate || !add_plate(*plate, even_variables)) return false;
    quantity_.axes = axes_for(s_, plate->shape, expr);
    return true;
  }

  // The last input of its frame has the places. False, with nothing added, if it is no use.
  bool add_plate(const Repetition& plate, bool even_variables) {
    std::vector<Quantity::Elements> elements;
    bool suits = true;
    bool computed = even_variables;
    specialize(s_.session, plate.frames[0], [&](Specializer& s) {
      if (!suits) return;
      const Value value = plate.element(s);
      computed = computed || !value.is<Variables>();
      suits = computed && !is_sequence(value);
      if (!suits) return;
      const Scalar formula = as_number(s, value);
      suits = is_local(formula);
      if (suits) elements.push_back({term_of(s, formula), s.frame()->space.inputs.back().column});
    });
    if (!suits || !computed) return false;
    quantity_.elements = std::move(elements);
    return true;
  }

  std::optional<Specializer::Total> keep(const BuiltinCall& call) {
    if (quantity_.sums.size() == kMostKeptSums) return std::nullopt;
    const ast::Expr& argument = *call.arguments[0];
    if (const auto* generator = std::get_if<ast::Comprehension>(&argument.node)) {
      std::optional<Repetition> plate;
      try {
        plate = over_clauses(s_, frame_within(s_, call.locals), *generator);
      } catch (const Error&) {
        return std::nullopt;  // a variable may decide the clauses of a sum that is written out
      }
      return keep(*plate);
    }
    if (!std::holds_alternative<ast::Identifier>(argument.node) &&
        (!std::holds_alternative<ast::Index>(argument.node) || is_written_slice(&argument))) {
      const std::optional<Repetition> plate =
          over_elements(s_, frame_within(s_, call.locals), argument, call.locals);
      return plate ? keep(*plate) : std::nullopt;
    }
    const Value array = call.argument(0);
    const auto* variables = array.as<Variables>();
    if (variables == nullptr) return std::nullopt;
    const auto [known, fresh] = sums_of_arrays_.try_emplace(
        {variables->declared->position, variables->depth, variables->offset.value});
    if (fresh) known->second = keep(over_elements(s_, array));
    return known->second;
  }

  std::optional<Specializer::Total> keep(const Repetition& plate) {
    if (plate.count() <= kShortSum) return std::nullopt;
    std::vector<Term> terms;
    double count = 0;
    bool suits = true;
    for (const FramePtr& frame : plate.frames) {
      specialize(s_.session, frame, [&](Specializer& s) {
        if (!suits) return;
        Scalar addend = 0.0;
        double leaves = 0;
        for_each_leaf(s, plate.element(s), [&](const Value& leaf) {
          addend = s.make(Op::add, {addend, as_number(s, leaf)}, leaf.span);
          ++leaves;
        });
        suits = is_local(addend);
        if (!suits) return;
        terms.push_back(term_of(s, addend));
        count += leaves * static_cast<double>(terms.back().count);
      });
    }
    const auto is_constant = [](const Term& term) { return term.scope.empty(); };
    if (!suits || std::ranges::all_of(terms, is_constant)) return std::nullopt;
    quantity_.sums.push_back(std::move(terms));
    longest_sum_ = std::max(longest_sum_, count);
    return Specializer::Total{s_.arena()->leaf(Op::axis, quantity_.sums.size() - 1), count};
  }

  Specializer s_;
  Quantity quantity_;
  double longest_sum_ = 0;
  std::map<std::tuple<std::size_t, std::size_t, double>, std::optional<Specializer::Total>>
      sums_of_arrays_;
};

std::string_view without_comment(std::string_view line) {
  char quote = 0;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (quote == 0 && line[i] == '#') return line.substr(0, i);
    if (quote == 0 && (line[i] == '"' || line[i] == '`')) {
      quote = line[i];
    } else if (line[i] == quote) {
      quote = 0;
    } else if (line[i] == '\\') {
      ++i;
    }
  }
  return line;
}

// As written, on one line.
std::string text_of(Span span) {
  std::string text;
  for (std::string_view rest = span.text(); !rest.empty();) {
    const std::size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    std::string_view line = without_comment(rest.substr(0, end));
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n", end), rest.size()));
    line = line.substr(0, line.find_last_not_of(" \t") + 1);
    text.append(text.empty() || line.empty() ? "" : " ").append(line);
  }
  return text;
}

}  // namespace

std::optional<Quantity> ground_quantity(Session& session, const ast::Expr& expr,
                                        const ast::Name* name) {
  QuantityGrounder grounder(session, expr.span);
  if (!grounder.ground(expr, true, name != nullptr)) return std::nullopt;
  Quantity quantity = grounder.take();
  quantity.name = name != nullptr ? name->text : text_of(expr.span);
  const double longest = grounder.longest_sum();
  const auto uses = static_cast<double>(std::max(quantity.size(), quantity.sums.size()));
  // A comparison cuts the partial sums short.
  const bool may_chain = longest <= kLongestChain || quantity.is_condition;
  if (longest > 0 && may_chain && longest * uses <= kMostWrittenOut) {
    QuantityGrounder again(session, expr.span);
    again.ground(expr, false, true);
    quantity.written_out = again.take().elements;
  }
  return quantity;
}

std::vector<const Term*> definitions_by_sums(const Model& model) {
  std::vector<const Term*> found;
  bool any_long = false;
  for (const Term& term : model.terms) {
    if (term.kind != Term::Kind::deterministic || !term.expression) continue;
    const Scalar formula = term.expression->formula;
    if (term.expression->meaning != TermExpression::Meaning::weight || !formula.is(Op::equal) ||
        !formula.node->operands[0].is(Op::locate))
      continue;
    const Scalar value = formula.node->operands[0].node->operands[0];
    if (!value.is(Op::add) && !value.is(Op::subtract) && !value.is(Op::multiply) &&
        !value.is(Op::divide))
      continue;
    found.push_back(&term);
    any_long = any_long || term.scope.size() > kLongDefinition;
  }
  if (!any_long) found.clear();
  return found;
}

Quantity quantity_of(Session& session, const Target& target, Span span) {
  QuantityGrounder grounder(session, span);
  grounder.ground(target);
  Quantity quantity = grounder.take();
  quantity.name = session.model().name_of(target);
  quantity.target = target;
  return quantity;
}

}  // namespace sepset::semantics
