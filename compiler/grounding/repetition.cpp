#include "compiler/grounding/repetition.hpp"

#include <algorithm>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/elementwise.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/grounding/plates.hpp"
#include "compiler/limits.hpp"
#include "runtime/graph/columns.hpp"

namespace sepset::semantics {
namespace {

using Shape = std::vector<std::size_t>;

bool is_regular_array(const Value& value) {
  return is_sequence(value) &&
         (value.is<Variables>() || value.is<Array>() || value.is<FormulaArray>());
}

// Empty for a single value. Nothing if its elements cannot be told by their place alone.
std::optional<Shape> shape_of_operand(Specializer& s, const Elementwise::Operand& operand) {
  if (operand.indices.empty() && !is_sequence(operand.value)) return Shape();
  if (!is_regular_array(operand.value)) return std::nullopt;
  const Shape sizes = shape_of(s, operand.value);
  if (operand.indices.size() > sizes.size()) return std::nullopt;
  Shape shape;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (axis >= operand.indices.size()) {
      shape.push_back(sizes[axis]);
      continue;
    }
    const Value& index = operand.indices[axis];
    if (index.is<Site>() || (dependence_of(index) & ~kInstance) != 0) return std::nullopt;
    if (index.is<Range>()) shape.push_back(length_of(s, index));
    if (index.is<Range>() ? shape.back() > sizes[axis] : is_sequence(index)) return std::nullopt;
  }
  return shape;
}

std::vector<Scalar> coordinates_of(Specializer& s, Scalar place, const Shape& shape) {
  std::vector<Scalar> coordinates(shape.size());
  for (std::size_t axis = shape.size() - 1; axis > 0; --axis) {
    const auto size = static_cast<double>(shape[axis]);
    coordinates[axis] = s.make(Op::modulo, {place, size});
    place = s.make(Op::floor, {s.make(Op::divide, {place, size})});
  }
  coordinates[0] = place;
  return coordinates;
}

Value element_at_place(Specializer& s, const Value& array, Scalar place) {
  if (const auto* numbers = array.as<Array>()) return flat_element(s, *numbers, place, array.span);
  if (const auto* variables = array.as<Variables>()) {
    const auto size = static_cast<double>(product_of(variables->shape()));
    const Scalar first = s.make(Op::multiply, {variables->offset, size});
    return {Variables{variables->declared, variables->declared->shape.size(),
                      s.make(Op::add, {first, place})},
            array.span};
  }
  Value element = array;
  for (const Scalar position : coordinates_of(s, place, shape_of(s, array)))
    element = element_at(s, element, position, array.span);
  return element;
}

}  // namespace

std::size_t Repetition::count() const {
  std::size_t total = 0;
  for (const FramePtr& frame : frames) total += frame->space.count;
  return total;
}

Frame frame_within(const Specializer& s, const Local* locals) {
  Frame frame = *s.frame();
  frame.arenas.push_back(s.arena());
  frame.indices.clear();
  for (; locals != nullptr; locals = locals->outer) frame.indices.push_back(*locals);
  std::ranges::reverse(frame.indices);
  return frame;
}

FramePtr with_places(const Session& session, Frame frame, std::size_t count) {
  Space& space = frame.space;
  const std::size_t total = space.count * count;
  IndexColumn places = IndexColumn::affine(0, 1);
  if (space.count == 1) {
    for (Space::Input& input : space.inputs) input.column = IndexColumn::single(input.column[0]);
  } else {
    session.context().require_memory(
        static_cast<double>(total * (space.inputs.size() + 2) * sizeof(VarId)),
        "listing a plate's instances");
    Selection rows(total);
    for (std::size_t i = 0; i < total; ++i) rows[i] = static_cast<std::uint32_t>(i / count);
    space = space.select(rows);
    for (std::size_t i = 0; i < total; ++i) rows[i] = static_cast<std::uint32_t>(i % count);
    places = compact_column(0, std::move(rows));
  }
  space.count = total;
  space.inputs.push_back({std::move(places)});
  return std::make_shared<const Frame>(std::move(frame));
}

Repetition over_clauses(Specializer& s, Frame outer, const ast::Comprehension& generator) {
  const ast::Clauses& clauses = generator.clauses;
  const Span first = clauses.binders.front().names.front().span;
  const Span last = (clauses.filter ? clauses.filter : clauses.binders.back().over)->span;
  Span head{first.source, first.begin, last.end};
  if (clauses.binders.front().names.size() > 1)
    head.begin = static_cast<std::uint32_t>(first.source->text.rfind('(', first.begin));
  return {enter_plate(s.session, std::make_shared<const Frame>(std::move(outer)), clauses, head),
          [&generator](Specializer& inner) {
            return evaluate(inner, *generator.body, inner.locals());
          }};
}

Repetition over_elements(Specializer& s, const Value& array) {
  const Shape shape = shape_of(s, array);
  const Scalar place = s.arena()->leaf(Op::input, s.frame()->space.inputs.size());
  return {{with_places(s.session, frame_within(s, nullptr), product_of(shape))},
          [array, place](Specializer& inner) { return element_at_place(inner, array, place); },
          shape};
}

std::optional<Repetition> over_elements(Specializer& s, Frame outer, const ast::Expr& expr,
                                        const Local* locals) {
  std::optional<Elementwise> arithmetic = Elementwise::of(s, expr, locals);
  if (!arithmetic) return std::nullopt;
  Shape shape;
  for (const Elementwise::Operand& operand : arithmetic->operands()) {
    const std::optional<Shape> own = shape_of_operand(s, operand);
    if (!own || (!own->empty() && !shape.empty() && *own != shape)) return std::nullopt;
    if (!own->empty()) shape = *own;
  }
  const std::size_t count = product_of(shape);
  if (shape.empty() || outer.space.count * count > limits::kPlateSize) return std::nullopt;

  const Scalar place = s.arena()->leaf(Op::input, outer.space.inputs.size());
  outer.heads.emplace_back(expr.span.text());
  outer.indices.push_back({"element", Value(Number{place}, expr.span)});
  const auto element = [arithmetic = std::move(*arithmetic), place, shape](Specializer& inner) {
    return arithmetic.evaluate_with(inner, [&](const Elementwise::Operand& operand) {
      if (!operand.indices.empty())
        return element_of_slice(inner, operand, coordinates_of(inner, place, shape));
      return is_sequence(operand.value) ? element_at_place(inner, operand.value, place)
                                        : operand.value;
    });
  };
  return Repetition{{with_places(s.session, std::move(outer), count)}, element, shape};
}

}  // namespace sepset::semantics
