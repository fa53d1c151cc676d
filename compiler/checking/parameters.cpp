#include "compiler/checking/parameters.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/checking/rows.hpp"
#include "compiler/limits.hpp"
#include "runtime/learning/parameter_bounds.hpp"
#include "runtime/learning/positive_definite.hpp"
#include "runtime/support/units.hpp"

namespace sepset::semantics {
namespace {

using ParameterSpace = learning::ParameterBlock::Space;

// The axis of `simplex(size)`, or one of the two of `covariance(size)`.
Axis own_axis(Specializer& s, const ast::Expr& space, ParameterSpace kind) {
  const Value size = evaluate(s, *std::get<ast::Call>(space.node).arguments[0].value, nullptr);
  const bool listed = is_sequence(size) && !size.is<Range>() && kind == ParameterSpace::simplex;
  std::vector<Axis> axes;
  add_axes(s, listed ? Value(Type{as_domain(s, size)}, size.span) : size, axes);
  if (axes.size() != 1) mismatch(s, size, "a number or a domain");
  if (axes[0].size == 0) fail(size.span, "this is empty, but a space needs at least one number");
  return axes[0];
}

// Reads the numbers of a start or a fixed value, and holds them to the space.
class ValueReader {
 public:
  ValueReader(Specializer& s, const Parameter& parameter, std::string_view role)
      : s_(s), parameter_(parameter), block_(parameter.block), role_(role) {}

  // A value with fewer axes is repeated along the first ones.
  Numbers read(const Value& value) && {
    require_known(dependence_of(value), value.span, role_);
    s_.session.context().require_memory(static_cast<double>(2 * block_.size() * sizeof(double)),
                                        role_);
    if (block_.size() == 0) return {};
    const std::size_t rank = rank_of(value);
    if (rank > parameter_.axes.size() || rank < own_axes()) refuse_shape(value);
    append(value, parameter_.axes.size() - rank);
    for (std::size_t k = 0; numbers_.values.size() < block_.size(); ++k)
      numbers_.push_back(numbers_[k]);
    return std::move(numbers_);
  }

 private:
  [[nodiscard]] std::size_t own_axes() const {
    return block_.space == ParameterSpace::covariance ? 2
           : block_.space == ParameterSpace::simplex  ? 1
                                                      : 0;
  }

  std::size_t rank_of(const Value& value) {
    if (const auto* map = value.as<Map>(); map != nullptr && map->keys->size() > 0) {
      return 1 + rank_of(map->items->values[0]);
    }
    if (!is_sequence(value)) return 0;
    return 1 + (length_of(s_, value) == 0 ? 0 : rank_of(element_at(s_, value, 0.0, value.span)));
  }

  [[noreturn]] void refuse_shape(const Value& value) {
    std::vector<std::size_t> shape;
    shape.reserve(parameter_.axes.size());
    for (const Axis& axis : parameter_.axes) shape.push_back(axis.size);
    if (value.is<Bare>()) mismatch(s_, value, {});
    fail(value.span,
         fmt::format("'{}' {}, but this {}", parameter_.name,
                     shape.empty() ? "is one number" : "has the shape " + format_shape(shape),
                     is_sequence(value) ? "has the shape " + format_shape(shape_of(s_, value))
                                        : "is " + describe(value)));
  }

  void append(const Value& value, std::size_t axis) {
    s_.session.charge(1, value.span);
    const std::size_t begin = numbers_.values.size();
    if (axis == parameter_.axes.size()) {
      numbers_.push_back(as_number(s_, value).precise());
    } else if (value.is<Map>() && parameter_.axes[axis].labels) {
      append_map(value, axis);
    } else {
      const std::size_t size = parameter_.axes[axis].size;
      if (!is_sequence(value) || length_of(s_, value) != size) refuse_shape(value);
      for (std::size_t k = 0; k < size; ++k) {
        append(element_at(s_, value, static_cast<double>(k), value.span), axis + 1);
      }
    }
    if (axis + own_axes() == parameter_.axes.size()) check(begin, value.span);
  }

  // As in a distribution, a state that a simplex's map leaves out has 0.
  void append_map(const Value& value, std::size_t axis) {
    const Map& map = *value.as<Map>();
    const Wanted wanted{std::make_shared<const Domain>(*parameter_.axes[axis].labels),
                        fmt::format("an index of '{}'", parameter_.name)};
    std::vector<const Value*> items(wanted.domain->size());
    for (State k = 0; k < map.keys->size(); ++k) {
      items[position_of_name(map.keys->text(k), (*map.key_spans)[k], wanted)] =
          &map.items->values[k];
    }
    const Value zero(Number{0.0}, value.span);
    const bool optional =
        block_.space == ParameterSpace::simplex && axis + 1 == parameter_.axes.size();
    for (State k = 0; k < wanted.domain->size(); ++k) {
      if (items[k] == nullptr && !optional) {
        fail(value.span, fmt::format("this map has no value for '{}'", wanted.domain->text(k)));
      }
      append(items[k] != nullptr ? *items[k] : zero, axis + 1);
    }
  }

  // The one parameter from `begin` on.
  void check(std::size_t begin, Span span) {
    std::string complaint;
    const std::span<double> own = std::span(numbers_.values).subspan(begin);
    const formula::Bounds bounds = bounds_of(block_.space);
    if (block_.space == ParameterSpace::simplex) {
      const std::optional<Diagnostic> fault = normalize_row(numbers_, begin, own.size());
      if (fault) complaint = "is a simplex: " + fault->message;
    } else if (block_.space == ParameterSpace::covariance) {
      if (!make_symmetric(own)) {
        complaint = "is a covariance, but this matrix is not symmetric";
      } else if (!learning::is_positive_definite(own, block_.order)) {
        complaint = "is a covariance, but this matrix is not positive definite";
      }
    } else if (own[0] < bounds.low || own[0] > bounds.high) {
      complaint = fmt::format("must be {}, but this is {}",
                              block_.space == ParameterSpace::real       ? "finite"
                              : block_.space == ParameterSpace::positive ? "finite and above 0"
                                                                         : "between 0 and 1",
                              format_number(own[0]));
    }
    if (!complaint.empty()) fail(span, fmt::format("'{}' {}", parameter_.name, complaint));
  }

  // False if it is further from that than rounding explains.
  [[nodiscard]] bool make_symmetric(std::span<double> matrix) const {
    const std::size_t n = block_.order;
    for (std::size_t i = 0; i < n; ++i) {
      for (std::size_t j = 0; j < i; ++j) {
        const double scale = std::sqrt(std::abs(matrix[i * n + i] * matrix[j * n + j]));
        if (std::abs(matrix[i * n + j] - matrix[j * n + i]) > kSumTolerance * scale) return false;
        matrix[i * n + j] = matrix[j * n + i];
      }
    }
    return true;
  }

  Specializer& s_;
  const Parameter& parameter_;
  const learning::ParameterBlock& block_;
  std::string_view role_;
  Numbers numbers_;
};

// Its axes and its block, but for the block's place.
Parameter shape_parameter(Specializer& s, const ast::Expr& space,
                          const ast::Declarator& declarator) {
  Parameter parameter{.name = declarator.name.text, .span = declarator.name.span};
  learning::ParameterBlock& block = parameter.block;
  block.space = space_named(space);
  for (const ast::Expr& size : declarator.dimensions) {
    add_axes(s, evaluate(s, size, nullptr), parameter.axes);
  }
  for (const Axis& axis : parameter.axes) block.count *= axis.size;
  if (block.space == ParameterSpace::simplex || block.space == ParameterSpace::covariance) {
    const Axis axis = own_axis(s, space, block.space);
    block.order = axis.size;
    parameter.axes.insert(parameter.axes.end(), block.space == ParameterSpace::simplex ? 1 : 2,
                          axis);
  }
  const std::vector<Parameter>& others = s.session.model().parameters;
  double numbers = 1;
  for (const Axis& axis : parameter.axes)
    numbers *= static_cast<double>(std::max<std::size_t>(axis.size, 1));
  numbers += others.empty() ? 0 : static_cast<double>(others.back().block.end());
  if (numbers > limits::kArrayElements) {
    fail(parameter.span,
         fmt::format("with '{}' the parameters have {} numbers, past the limit of {}",
                     parameter.name, format_count(numbers), format_count(limits::kArrayElements)));
  }
  return parameter;
}

}  // namespace

ParameterSpace space_named(const ast::Expr& space) {
  // In the order of the enumeration.
  static const std::vector<std::string> kNames{"real", "positive", "probability", "simplex",
                                               "covariance"};
  const auto* word = std::get_if<ast::Identifier>(&space.node);
  const auto* call = std::get_if<ast::Call>(&space.node);
  const std::string name = word != nullptr   ? word->name
                           : call != nullptr ? call->function.text
                                             : "";
  const auto found = std::ranges::find(kNames, name);
  if (found == kNames.end()) {
    const std::string hint = name.empty() ? "" : spelling_hint(name, kNames);
    fail(space.span, "expected a space: real, positive, probability, simplex(K) or covariance(n)",
         hint.empty() ? "what has a domain of states is a 'var'" : hint);
  }
  const auto kind = static_cast<ParameterSpace>(found - kNames.begin());
  if (kind < ParameterSpace::simplex && call != nullptr) {
    fail(space.span, fmt::format("'{}' takes no size", name),
         fmt::format("an array's sizes follow its name: 'param x[3] : {}'", name));
  }
  if (kind >= ParameterSpace::simplex &&
      (call == nullptr || call->arguments.size() != 1 || call->arguments[0].name)) {
    fail(space.span, fmt::format("'{0}' needs one size, as in '{0}(3)'", name));
  }
  return kind;
}

Value declare_parameter(Specializer& s, const ast::ParamDecl& declaration,
                        const ast::Declarator& declarator, const ast::Expr* replacement,
                        Model& model) {
  Parameter parameter = shape_parameter(s, declaration.space, declarator);
  const Span span = parameter.span;
  Labels labels{.simplex = parameter.block.space == ParameterSpace::simplex};
  std::vector<std::size_t> shape;
  for (const Axis& axis : parameter.axes) {
    shape.push_back(axis.size);
    labels.axes.push_back(axis.labels ? std::make_shared<const Domain>(*axis.labels) : nullptr);
  }

  if (declaration.fixed || replacement != nullptr) {
    const Value given =
        evaluate(s, replacement != nullptr ? *replacement : *declaration.value, nullptr);
    auto fixed = std::make_shared<Constants>();
    static_cast<Numbers&>(*fixed) = ValueReader(s, parameter, "a fixed parameter").read(given);
    if (shape.empty()) return {Number{(*fixed)[0]}, span};
    fixed->shape = std::move(shape);
    fixed->labels = std::make_shared<const Labels>(std::move(labels));
    return {Array{std::move(fixed)}, span};
  }

  if (declaration.value) {
    const Numbers start =
        ValueReader(s, parameter, "a start").read(evaluate(s, *declaration.value, nullptr));
    parameter.start.assign(start.values.begin(), start.values.end());
  }
  parameter.block.first = model.parameters.empty() ? 0 : model.parameters.back().block.end();
  const Scalar place = shape.empty() ? 0.0 : s.arena()->leaf(Op::input, Formulas::kPlace);
  const Scalar index = s.make(Op::add, {static_cast<double>(parameter.block.first), place});
  const Scalar element =
      s.arena()->make({.op = Op::parameter,
                       .slot = static_cast<std::uint32_t>(model.parameters.size()),
                       .operands = {&index, 1},
                       .origin = origin_of(span)});
  model.parameters.push_back(std::move(parameter));
  if (shape.empty()) return {Number{element}, span};
  return {FormulaArray{std::make_shared<const Formulas>(
              Formulas{.element = element,
                       .shape = std::move(shape),
                       .labels = std::make_shared<const Labels>(std::move(labels))})},
          span};
}

}  // namespace sepset::semantics
