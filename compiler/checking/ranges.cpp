#include "compiler/checking/ranges.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/reach.hpp"
#include "compiler/evaluation/explain.hpp"

namespace sepset::semantics {
namespace {

Scalar whole_end(Specializer& s, Scalar end, Span span) {
  const Scalar whole =
      s.require_whole(end, span, "a range runs between whole numbers, but this is {}");
  const Scalar exact = s.make(Op::less, {s.make(Op::abs, {whole}), 0x1p53});
  return s.make(Op::check, {whole, exact}, span, "{} is too large to count up to");
}

// A number as moving + shift, of which only the first depends on variables.
struct Shifted {
  Scalar moving;
  Scalar shift;
};

Shifted split_shift(Specializer& s, Scalar number, int depth) {
  if (!number.on_state()) return {0.0, number};
  const Op op = number.node->op;
  const std::span<const Scalar> in = number.node->operands;
  const bool scaled = op == Op::multiply && in[0].on_state() != in[1].on_state();
  if (depth == 0 || (op != Op::add && op != Op::subtract && !scaled)) return {number, 0.0};
  if (scaled) {
    const Scalar factor = in[in[0].on_state() ? 1 : 0];
    const Shifted other = split_shift(s, in[in[0].on_state() ? 0 : 1], depth - 1);
    return {s.make(op, {factor, other.moving}), s.make(op, {factor, other.shift})};
  }
  const Shifted a = split_shift(s, in[0], depth - 1);
  const Shifted b = split_shift(s, in[1], depth - 1);
  return {b.moving.is(0.0) ? a.moving : s.make(op, {a.moving, b.moving}),
          s.make(op, {a.shift, b.shift})};
}

// Nothing unless both ends move together.
std::optional<Scalar> constant_distance(Specializer& s, Scalar first, Scalar last) {
  constexpr int kDeepest = 8;
  const Shifted from = split_shift(s, first, kDeepest);
  const Shifted to = split_shift(s, last, kDeepest);
  if (from.moving != to.moving) return std::nullopt;
  return s.make(Op::subtract, {to.shift, from.shift});
}

// What make_range took the first number from, for a hidden length.
Scalar end_of(const Range& range) { return range.count.node->operands[0].node->operands[0]; }

// The least and the largest value of an end.
Interval reach_of_end(Specializer& s, Scalar end, Span span) {
  if (!end.on_state()) {
    const double value = s.demand(end, span, "a range");
    return {value, value};
  }
  const Space& space = s.frame()->space;
  if ((end.depends() & kInstance) != 0 && space.count > 1) {
    Buffer<double> each(space.count);
    std::iota(each.begin(), each.end(), 0.0);
    Specializer::split_by(std::move(each));
  }
  return reach_of(s.session, space, end);
}

// Constant indices into an array whose place is known, and whose axes are counted from 0.
bool is_block(const Value& base, std::span<const Value> indices) {
  const auto* array = base.as<Array>();
  return array != nullptr && array->offset.constant() && !array->data->labels &&
         indices.size() <= array->shape().size() &&
         std::ranges::all_of(indices, [](const Value& index) {
           return (index.is<Range>() || index.is<Number>()) && dependence_of(index) == 0;
         });
}

// Elements of `from`, which still know where in a data file they were written.
std::shared_ptr<Constants> copy_elements(const std::shared_ptr<const Constants>& from,
                                         Buffer<std::size_t> positions) {
  auto copy = std::make_shared<Constants>();
  copy->boolean = from->boolean;
  copy->values.reserve(positions.size());
  for (const std::size_t at : positions) copy->push_back((*from)[at]);
  if (from->cells) {
    Cells cells{.textual = from->cells->textual};
    auto missing = std::make_shared<NumberArray>();
    for (const std::size_t at : positions) {
      cells.texts.push_back(from->cells->texts[at]);
      missing->values.push_back(from->cells->missing->values[at]);
    }
    cells.missing = std::move(missing);
    copy->cells = std::make_shared<const Cells>(std::move(cells));
  }
  const SharedBuffer<std::size_t> origins = share(std::move(positions));
  if (from->place) {
    copy->place = [from, origins](std::size_t k) { return from->place((*origins)[k]); };
  }
  if (from->why) {
    copy->why = [from, origins](std::size_t k, Span at) { return from->why((*origins)[k], at); };
  }
  return copy;
}

// A slice of numbers is an array again, so that arithmetic and plates take it whole.
Value copy_block(Specializer& s, const Array& array, std::span<const Value> indices,
                 std::string_view name, Span span) {
  const std::span<const std::size_t> sizes = array.shape();
  std::vector<std::size_t> shape;
  Buffer<std::size_t> positions{static_cast<std::size_t>(array.offset.value)};
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    const auto size = static_cast<double>(sizes[axis]);
    double first = 0;
    double count = size;
    const Range* range = nullptr;
    if (axis < indices.size()) {
      range = indices[axis].as<Range>();
      first = (range != nullptr ? range->first : indices[axis].as<Number>()->value).value;
      count = range != nullptr ? range->count.value : 1;
      for (const double end : {first, first + count - 1}) {
        if (count > 0) s.make(Op::step, {0.0, end, size}, indices[axis].span, name);
      }
    }
    const auto length = static_cast<std::size_t>(count);
    if (range != nullptr || axis >= indices.size()) shape.push_back(length);
    const std::size_t total = positions.size() * length;
    s.session.charge(total / 16, span);
    s.session.context().require_memory(static_cast<double>(3 * total * sizeof(double)),
                                       "this slice");
    Buffer<std::size_t> longer;
    longer.reserve(total);
    for (const std::size_t outer : positions) {
      for (std::size_t k = 0; k < length; ++k)
        longer.push_back(outer * sizes[axis] + static_cast<std::size_t>(first) + k);
    }
    positions = std::move(longer);
  }
  const std::shared_ptr<Constants> copy = copy_elements(array.data, std::move(positions));
  copy->shape = std::move(shape);
  return {Array{copy}, span};
}

}  // namespace

Value make_range(Specializer& s, const Value& first, const Value& last, bool inclusive, Span span) {
  const Scalar from = as_number(s, first);
  require_known(from.depends() & kParameter, first.span, "a range");
  const Scalar start = whole_end(s, from, first.span);
  const Scalar to = as_number(s, last);
  require_known(to.depends() & kParameter, last.span, "a range");
  const bool moves = from.on_state() || to.on_state();
  const std::optional<Scalar> fixed = moves ? constant_distance(s, from, to) : std::nullopt;
  if (moves && !fixed) {
    const Scalar end = s.make(Op::add, {whole_end(s, to, last.span), inclusive ? 1.0 : 0.0});
    return {Range{start, s.make(Op::maximum, {s.make(Op::subtract, {end, start}), 0.0})}, span};
  }
  const Scalar distance = fixed ? whole_end(s, *fixed, span)
                                : s.make(Op::subtract, {whole_end(s, to, last.span), start});
  const Scalar count = s.make(Op::add, {distance, inclusive ? 1.0 : 0.0});
  return {Range{start, s.make(Op::maximum, {count, 0.0})}, span};
}

bool has_hidden_length(const Value& value) {
  const auto* range = value.as<Range>();
  return range != nullptr && range->count.on_state();
}

void for_each_candidate(Specializer& s, const Value& range,
                        FunctionRef<void(const Value& number, Scalar inside)> visit) {
  const Scalar first = range.as<Range>()->first;
  const Scalar end = end_of(*range.as<Range>());
  const double low = std::ceil(reach_of_end(s, first, range.span).low);
  const double high = reach_of_end(s, end, range.span).high;
  if (!std::isfinite(high - low)) {
    fail(range.span, "the length of this range depends on a variable, and has no bound",
         "run over the longest range, with a filter: 'for i in 0..<n if i < k'");
  }
  const auto count = static_cast<std::size_t>(std::clamp(high - low, 0.0, 0x1p53));
  s.session.charge(count, range.span);
  for (std::size_t k = 0; k < count; ++k) {
    const double number = low + static_cast<double>(k);
    const Scalar begun = first.on_state() ? s.make(Op::less_equal, {first, number}) : 1.0;
    visit({Number{number}, range.span},
          end.on_state() ? s.make(Op::all, {begun, s.make(Op::less, {number, end})}) : begun);
  }
}

Value slice_of(Specializer& s, const Value& base, std::span<const Value> indices,
               std::string_view name, Span span) {
  if (indices.empty()) return base;
  const Session::Nested nested(s.session, span);
  const Value& index = indices[0];
  const auto pick = [&](const Value& one) {
    return slice_of(s, index_into(s, base, one, name, span), indices.subspan(1), name, span);
  };
  if (!index.is<Range>()) return pick(index);
  if (const auto* choice = base.as<Choice>()) {
    return s.map_options(*choice, span, [&](const Value& option) {
      return slice_of(s, option, indices, name, span);
    });
  }
  if (is_block(base, indices)) return copy_block(s, *base.as<Array>(), indices, name, span);

  const std::size_t count = length_of(s, index);
  const auto at = [&](std::size_t k) {
    return element_at(s, index, static_cast<double>(k), index.span);
  };
  // The ends first, so that a wrong one is named before anything is built.
  if (count > 0) index_into(s, base, at(0), name, span);
  if (count > 0) index_into(s, base, at(count - 1), name, span);
  if (const std::size_t size = length_of(s, base); count > size) {
    fail_value(index.span, fmt::format("this range has {} numbers, but {} has only {} elements",
                                       count, mention(name), size));
  }
  s.session.charge(count, span);
  s.session.context().require_memory(static_cast<double>(count * sizeof(Value)), "this slice");
  std::vector<Value> items;
  items.reserve(count);
  for (std::size_t k = 0; k < count; ++k) items.push_back(pick(at(k)));
  return make_list(std::move(items), span);
}

}  // namespace sepset::semantics
