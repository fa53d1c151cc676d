#include "compiler/checking/collections.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/checking/conversions.hpp"
#include "compiler/data/records.hpp"
#include "compiler/evaluation/explain.hpp"
#include "compiler/limits.hpp"
#include "runtime/support/units.hpp"

namespace sepset::semantics {
namespace {

Scalar advance(Specializer& s, Scalar offset, std::size_t size, Scalar position) {
  if (offset.constant() && position.constant()) {
    return offset.value * static_cast<double>(size) + position.value;
  }
  return s.make(Op::add, {s.make(Op::multiply, {offset, static_cast<double>(size)}), position});
}

Value view(Specializer& s, Array array, Span span) {
  if (!array.shape().empty() || array.data->place) return {std::move(array), span};
  return {Number{s.make(Op::gather, array.data, array.offset, span), array.data->boolean}, span};
}

// The formula with `place` filled in. What all elements share is not visited.
Scalar formula_at(Specializer& s, const Formulas& formulas, Scalar place, Span span) {
  const Order order(formulas.element, kInstance);
  s.session.charge(order.nodes.size(), span);
  std::vector<Scalar> results;
  std::vector<Scalar> operands;
  for (const Node* node : order.nodes) {
    operands.clear();
    for (const Scalar operand : node->inputs()) {
      operands.push_back((operand.depends() & kInstance) != 0 ? results[order[operand.node]]
                                                              : operand);
    }
    const bool is_place = node->op == Op::input && node->slot == Formulas::kPlace;
    results.push_back(is_place ? place : s.arena()->remake(*node, operands));
  }
  return results.empty() ? formulas.element : results.back();
}

Value view(Specializer& s, FormulaArray array, Span span) {
  if (!array.shape().empty()) return {std::move(array), span};
  return {Number{formula_at(s, *array.data, array.offset, span), array.data->boolean}, span};
}

// The domain that sizes the first axis, if one does.
DomainPtr first_labels(const Value& value) {
  if (const auto* variables = value.as<Variables>())
    return variables->declared->labels[variables->depth];
  const Labels* labels = labels_of(value);
  if (labels == nullptr) return nullptr;
  return labels
      ->axes[value.is<Array>() ? value.as<Array>()->depth : value.as<FormulaArray>()->depth];
}

Scalar slice_of(Specializer& s, const Site& site) {
  const double area = static_cast<double>(site.grid.height()) * site.grid.cols;
  return s.make(Op::floor, {s.make(Op::divide, {site.index, area})});
}

Scalar row_of(Specializer& s, const Site& site) {
  const Scalar row =
      s.make(Op::floor, {s.make(Op::divide, {site.index, static_cast<double>(site.grid.cols)})});
  if (!site.grid.volume()) return row;
  return s.make(Op::modulo, {row, static_cast<double>(site.grid.height())});
}

Scalar col_of(Specializer& s, const Site& site) {
  return s.make(Op::modulo, {site.index, static_cast<double>(site.grid.cols)});
}

Value edge_at(const Grid& grid, std::size_t edge, Span span) {
  std::vector<Value> ends;
  for (const int end : {0, 1}) {
    std::uint32_t site = 0;
    grid.edge_ends(end, edge, 1, 0, &site);
    ends.emplace_back(Site{grid, site}, span);
  }
  return {List{make_items(std::move(ends))}, span};
}

Value item_at(const ItemsPtr& items, Scalar position, Span span) {
  if (!position.constant()) return {Choice{position, items}, span};
  return items->values[static_cast<std::size_t>(position.value)];
}

Value column_of(const Records& records, const std::string& name, Span name_span, Span span) {
  const Records::Table& table = *records.table;
  if (const std::optional<std::size_t> column = find_column(table.header, name)) {
    return {Array{table.columns[*column]}, span};
  }
  std::string hint = spelling_hint(name, table.header);
  if (hint.empty()) {
    for (const std::string& other : table.header) {
      hint += fmt::format("{} '{}'", hint.empty() ? "its columns are" : ",", other);
    }
  }
  fail(name_span, fmt::format("the file has no column '{}'", name), hint);
}

// The number, still to be checked, that an index into `size` elements stands for.
Scalar unlabelled_position(Specializer& s, const Value& index, std::size_t size,
                           std::string_view name) {
  if (const auto* choice = index.as<Choice>()) {
    return s.pick_options(
        *choice, [&](const Value& option) { return unlabelled_position(s, option, size, name); });
  }
  const std::optional<Member> member = index.is<Number>() ? std::nullopt : as_member(s, index);
  if (!member || member->domain->kind() != Domain::Kind::named) return as_number(s, index);
  if (static_cast<std::size_t>(member->domain->size()) != size) {
    fail(index.span,
         fmt::format("this has the {} states {}, but {} has {} element{}", member->domain->size(),
                     member->domain->describe(), mention(name), size, size == 1 ? "" : "s"),
         "a list that is indexed by named states has one element for each");
  }
  return member->position;
}

Scalar labelled_position(Specializer& s, const Value& index, const DomainPtr& labels,
                         std::string_view name) {
  // A number counts positions, unless it could be taken for a name.
  const std::vector<std::string>& names = labels->names();
  if (index.is<Number>() && index.name == nullptr && !names.empty()) {
    constexpr int kHasNumbers = -1;  // a purpose that conversions.cpp does not use
    const auto is_number = [](const std::string& text) { return parse_number(text).has_value(); };
    const auto has_numbers = s.session.cached(labels, nullptr, kHasNumbers, [&] {
      return std::make_shared<const bool>(std::ranges::any_of(names, is_number));
    });
    if (!*std::static_pointer_cast<const bool>(has_numbers)) return index.as<Number>()->value;
  }
  return position_in(s, index, {labels, "an index of " + mention(name)});
}

template <class View>
std::optional<View> at_site(Specializer& s, const View* base, const Site& site) {
  if (base == nullptr) return std::nullopt;
  const std::span<const std::size_t> shape = base->shape();
  const std::vector<std::size_t> sizes = site.grid.shape();
  if (shape.size() < sizes.size() || !std::equal(sizes.begin(), sizes.end(), shape.begin()))
    return std::nullopt;
  View result = *base;
  result.depth += sizes.size();
  result.offset = advance(s, base->offset, site.grid.sites(), site.index);
  return result;
}

Value index_by_site(Specializer& s, const Value& base, const Site& site, Span site_span,
                    std::string_view name, Span span) {
  const Labels* own = labels_of(base);
  if (own == nullptr || std::ranges::count(own->axes, nullptr) == std::ssize(own->axes)) {
    if (auto array = at_site(s, base.as<Array>(), site)) return view(s, std::move(*array), span);
    if (auto array = at_site(s, base.as<FormulaArray>(), site))
      return view(s, std::move(*array), span);
  }
  const auto* variables = base.as<Variables>();
  if (variables != nullptr && !site.index.on_state()) {
    auto part = at_site(s, variables, site);
    const std::vector<DomainPtr>& labels = variables->declared->labels;
    const auto unlabelled = [](const DomainPtr& axis) { return !axis; };
    if (part &&
        std::all_of(labels.begin() + variables->depth, labels.begin() + part->depth, unlabelled))
      return {std::move(*part), span};
  }
  const Value slice = site.grid.volume()
                          ? index_into(s, base, {Number{slice_of(s, site)}, site_span}, name, span)
                          : base;
  const Value row = index_into(s, slice, {Number{row_of(s, site)}, site_span}, name, span);
  return index_into(s, row, {Number{col_of(s, site)}, site_span}, name, span);
}

// `x[z]`: a choice among all of x.
Value choose_variable(Specializer& s, const Value& base, Scalar position, Span span) {
  const std::size_t size = length_of(s, base);
  s.session.charge(size, span);
  s.session.context().require_memory(static_cast<double>(size * sizeof(Value)), "this index");
  std::vector<Value> elements;
  elements.reserve(size);
  for (std::size_t k = 0; k < size; ++k) {
    elements.push_back(element_at(s, base, static_cast<double>(k), span));
  }
  return {Choice{position, make_items(std::move(elements))}, span};
}

bool is_dense(const Value& value) {
  const auto* array = value.as<Array>();
  if (array != nullptr) return array->offset.constant();
  return (value.is<Range>() || !is_sequence(value)) && dependence_of(value) == 0;
}

Value broadcast_dense(Specializer& s, std::span<const Value> arguments,
                      const std::vector<std::size_t>& shape, Span span, Operation operation) {
  auto result = std::make_shared<Constants>();
  result->shape = shape;
  const std::size_t size = product_of(shape);
  if (size > limits::kArrayElements) {
    fail(span, fmt::format("an array of {} elements is past the limit of {}",
                           format_count(static_cast<double>(size)),
                           format_count(limits::kArrayElements)));
  }
  s.session.charge(size / 16, span);
  static_cast<Numbers&>(*result) = s.tabulate_range(size, [&](Specializer& inner, Scalar k) {
    std::vector<Value> elements;
    for (const Value& argument : arguments) {
      const auto* array = argument.as<Array>();
      elements.push_back(!is_sequence(argument) ? argument
                         : array != nullptr     ? flat_element(inner, *array, k, argument.span)
                                                : element_at(inner, argument, k, argument.span));
    }
    const Value element = operation(inner, elements);
    result->boolean = element.as<Number>()->boolean;
    return element.as<Number>()->value;
  });
  return {Array{std::move(result)}, span};
}

bool is_formula(const Value& value) {
  return value.is<Number>() || value.is<Array>() || value.is<FormulaArray>() || value.is<Range>();
}

// `a + b * x` stays one formula, however long x is.
Value broadcast_formula(Specializer& s, std::span<const Value> arguments,
                        const std::vector<std::size_t>& shape, Span span, Operation operation) {
  const Scalar place = s.arena()->leaf(Op::input, Formulas::kPlace);
  Formulas result{.shape = shape};
  std::vector<Value> elements;
  for (const Value& argument : arguments) {
    result.depends |= dependence_of(argument);
    if (const auto* array = argument.as<FormulaArray>()) {
      const Scalar at = advance(s, array->offset, product_of(shape), place);
      elements.push_back(
          view(s, FormulaArray{array->data, array->data->shape.size(), at}, argument.span));
    } else if (!is_sequence(argument)) {
      elements.push_back(argument);
    } else {
      elements.push_back(argument.is<Array>()
                             ? flat_element(s, *argument.as<Array>(), place, argument.span)
                             : element_at(s, argument, place, argument.span));
    }
  }
  const Number element = *operation(s, elements).as<Number>();
  result.element = element.value;
  result.boolean = element.boolean;
  return {FormulaArray{std::make_shared<const Formulas>(std::move(result))}, span};
}

}  // namespace

bool is_sequence(const Value& value) {
  if (value.is<Number>()) return false;
  const Value& shown = representative(value);
  if (const auto* array = shown.as<Array>()) return !array->shape().empty();
  if (const auto* variables = shown.as<Variables>()) return !variables->shape().empty();
  return shown.is<List>() || shown.is<Range>() || shown.is<FormulaArray>();
}

std::size_t length_of(Specializer& s, const Value& value) {
  if (const auto* type = value.as<Type>(); type != nullptr && type->domain->finite()) {
    return type->domain->size();
  }
  if (const auto* sites = value.as<Sites>()) return sites->grid.sites();
  if (const auto* edges = value.as<Edges>()) return edges->grid.edges();
  if (const auto* choice = value.as<Choice>()) {
    const Session::Nested nested(s.session, value.span);
    std::optional<std::size_t> common;
    for (const Value& option : choice->options->values) {
      if (option.is<Failure>()) continue;
      s.session.charge(1, value.span);
      const std::size_t length = length_of(s, option);
      if (common.value_or(length) != length) return length_of(s, s.decide(value, "a length"));
      common = length;
    }
    if (common) return *common;
  }
  if (const auto* map = value.as<Map>()) return map->keys->size();
  if (!is_sequence(value)) {
    const std::string_view text = value.span.text();
    mismatch(s, value, "a list, a range, a domain or a grid",
             value.is<Number>()    ? fmt::format("to count up to it, write 0..<{}", text)
             : value.is<Records>() ? fmt::format("its rows are 0..<len({})", text)
                                   : "");
  }
  if (const auto* array = value.as<Array>()) return array->shape()[0];
  if (const auto* array = value.as<FormulaArray>()) return array->shape()[0];
  if (const auto* variables = value.as<Variables>()) return variables->shape()[0];
  if (const auto* list = value.as<List>()) return list->items->values.size();
  if (value.as<Range>()->count.on_state()) {
    fail(value.span, "here the length of a range cannot depend on a variable",
         "it can in sum, product, mean, min, max, any and all; elsewhere, run over the longest "
         "range, and choose with 'if i < k then ... else ...'");
  }
  return static_cast<std::size_t>(s.demand(value.as<Range>()->count, value.span, "a range"));
}

Value element_at(Specializer& s, const Value& value, Scalar position, Span span) {
  if (const auto* array = value.as<Array>()) {
    const Scalar offset = advance(s, array->offset, array->shape()[0], position);
    return view(s, Array{array->data, array->depth + 1, offset}, span);
  }
  if (const auto* array = value.as<FormulaArray>()) {
    const Scalar offset = advance(s, array->offset, array->shape()[0], position);
    return view(s, FormulaArray{array->data, array->depth + 1, offset}, span);
  }
  if (const auto* variables = value.as<Variables>()) {
    if (is_open(position)) return choose_variable(s, value, position, span);
    const Scalar offset = advance(s, variables->offset, variables->shape()[0], position);
    return {Variables{variables->declared, variables->depth + 1, offset}, span};
  }
  if (const auto* range = value.as<Range>()) {
    return {Number{s.make(Op::add, {range->first, position})}, span};
  }
  if (const auto* list = value.as<List>()) return item_at(list->items, position, span);
  if (const auto* type = value.as<Type>()) return {Member{position, type->domain}, span};
  if (const auto* map = value.as<Map>()) return {Member{position, map->keys}, span};
  if (const auto* sites = value.as<Sites>()) return {Site{sites->grid, position}, span};
  if (const auto* edges = value.as<Edges>()) {
    const double edge = s.demand(position, span, "the choice of an edge");
    return edge_at(edges->grid, static_cast<std::size_t>(edge), span);
  }
  return s.map_options(*value.as<Choice>(), span, [&](const Value& option) {
    // Options of different lengths have been decided, and the others are out of the question.
    const auto length = static_cast<double>(length_of(s, option));
    return element_at(s, option, s.make(Op::step, {0.0, position, length}, span), span);
  });
}

std::vector<std::size_t> shape_of(Specializer& s, const Value& value) {
  const auto copy = [](std::span<const std::size_t> shape) {
    return std::vector<std::size_t>(shape.begin(), shape.end());
  };
  if (const auto* array = value.as<Array>()) return copy(array->shape());
  if (const auto* array = value.as<FormulaArray>()) return copy(array->shape());
  if (const auto* variables = value.as<Variables>()) return copy(variables->shape());
  if (const auto* sites = value.as<Sites>()) return sites->grid.shape();
  if (!is_sequence(value)) return {};
  const std::size_t length = length_of(s, value);
  std::vector<std::size_t> shape;
  if (length > 0) shape = shape_of(s, element_at(s, value, 0.0, value.span));
  shape.insert(shape.begin(), length);
  return shape;
}

Value flat_element(Specializer& s, const Array& array, Scalar offset, Span span) {
  const Scalar at = advance(s, array.offset, product_of(array.shape()), offset);
  return view(s, Array{array.data, array.data->shape.size(), at}, span);
}

Value index_into(Specializer& s, const Value& base, const Value& index, std::string_view name,
                 Span span) {
  if (const auto* choice = base.as<Choice>()) {
    return s.map_options(*choice, span, [&](const Value& option) {
      return index_into(s, option, index, name, span);
    });
  }
  if (const auto* choice = index.as<Choice>(); choice && representative(index).is<Site>()) {
    return s.map_options(*choice, span, [&](const Value& option) {
      return index_into(s, base, option, name, span);
    });
  }
  if (const auto* map = base.as<Map>()) {
    if (map->items->values.empty()) fail(index.span, "an empty map has no keys");
    return item_at(map->items, position_in(s, index, {map->keys, "a key of " + mention(name)}),
                   span);
  }
  if (const auto* records = base.as<Records>(); records != nullptr && index.is<Text>()) {
    return column_of(*records, index.as<Text>()->text, index.span, span);
  }
  if (!is_sequence(base) && !base.is<Type>()) {
    if (base.is<Bare>() || base.is<Failure>()) mismatch(s, base, "an array");
    if (base.is<Records>()) {
      fail(span, "records are indexed by column first", fmt::format("write {}.column[row]", name));
    }
    const bool direct = base.span.text() == name;
    fail(index.span,
         direct ? fmt::format("{} is {}, which cannot be indexed", mention(name), describe(base))
                : fmt::format("too many indices for {}", mention(name)));
  }
  const DomainPtr labels = first_labels(base);
  if (labels && labels->grid() != nullptr) {
    return element_at(s, base, position_in(s, index, {labels, "an index of " + mention(name)}),
                      span);
  }
  if (const std::optional<Site> site = as_site(s, index))
    return index_by_site(s, base, *site, index.span, name, span);

  if (is_sequence(index)) {
    mismatch(s, index, "one index or a range",
             fmt::format("a comprehension picks several: [{}[i] for i in ...]", name));
  }
  const std::size_t size = length_of(s, base);
  const Scalar position = labels ? labelled_position(s, index, labels, name)
                                 : unlabelled_position(s, index, size, name);
  const auto checked = [&](Scalar offset) {
    return s.make(Op::step, {offset, position, static_cast<double>(size)}, index.span, name);
  };
  if (size == 0)
    fail_value(index.span, fmt::format("{} is empty, so no index fits", mention(name)));
  if (const auto* array = base.as<Array>()) {
    return view(s, Array{array->data, array->depth + 1, checked(array->offset)}, span);
  }
  if (const auto* array = base.as<FormulaArray>()) {
    return view(s, FormulaArray{array->data, array->depth + 1, checked(array->offset)}, span);
  }
  return element_at(s, base, checked(0.0), span);
}

Value field_of(Specializer& s, const Value& base, const ast::Name& field, Span span) {
  if (const auto* choice = base.as<Choice>()) {
    return s.map_options(*choice, span,
                         [&](const Value& option) { return field_of(s, option, field, span); });
  }
  if (const auto* records = base.as<Records>()) {
    return column_of(*records, field.text, field.span, span);
  }
  if (const auto* map = base.as<Map>()) {
    const Wanted key{map->keys, "a key of " + mention(base.span.text())};
    return map->items->values[position_of_name(field.text, field.span, key)];
  }
  const std::optional<Site> site = as_site(s, base);
  if (!site)
    mismatch(s, base, "records, a map or a grid's site before the dot",
             base.is<Sites>() ? "its sizes are shape(G)[0] and shape(G)[1]" : "");
  if (field.text == "row") return {Number{row_of(s, *site)}, span};
  if (field.text == "col") return {Number{col_of(s, *site)}, span};
  if (field.text == "slice" && site->grid.volume()) return {Number{slice_of(s, *site)}, span};
  fail(field.span, fmt::format("a site has no field '{}'", field.text),
       site->grid.volume() ? "it has 'slice', 'row' and 'col'" : "it has 'row' and 'col'");
}

void for_each_leaf(Specializer& s, const Value& value, FunctionRef<void(const Value&)> visit) {
  if (const auto* array = value.as<Array>(); array != nullptr && !array->shape().empty()) {
    const std::size_t size = product_of(array->shape());
    s.session.charge(array->offset.constant() ? size / 4 : size, value.span);
    for (std::size_t k = 0; k < size; ++k) {
      visit(flat_element(s, *array, static_cast<double>(k), value.span));
    }
  } else if (const auto* map = value.as<Map>()) {
    for_each_leaf(s, {List{map->items}, value.span}, visit);
  } else if (is_sequence(value) || value.is<Type>()) {
    const Session::Nested nested(s.session, value.span);
    const std::size_t length = length_of(s, value);
    s.session.charge(length, value.span);
    for (std::size_t k = 0; k < length; ++k) {
      for_each_leaf(s, element_at(s, value, static_cast<double>(k), value.span), visit);
    }
  } else {
    visit(value);
  }
}

Value broadcast(Specializer& s, std::span<const Value> arguments, Span span, Operation operation) {
  if (std::ranges::none_of(arguments, is_sequence)) return operation(s, arguments);
  const Session::Nested nested(s.session, span);
  std::vector<std::size_t> shape;
  for (const Value& argument : arguments) {
    const std::vector<std::size_t> own =
        is_sequence(argument) ? shape_of(s, argument) : std::vector<std::size_t>();
    if (!own.empty() && !shape.empty() && own != shape) {
      fail(span,
           fmt::format("the shapes {} and {} do not match", format_shape(shape), format_shape(own)),
           "arrays are combined element by element, or with a single value");
    }
    if (!own.empty()) shape = own;
  }
  if (std::ranges::all_of(arguments, is_dense)) {
    return broadcast_dense(s, arguments, shape, span, operation);
  }
  const auto has_parameter = [](const Value& v) { return (dependence_of(v) & kParameter) != 0; };
  if (std::ranges::all_of(arguments, is_formula) && std::ranges::any_of(arguments, has_parameter)) {
    return broadcast_formula(s, arguments, shape, span, operation);
  }
  s.session.charge(shape[0], span);
  s.session.context().require_memory(static_cast<double>(shape[0] * sizeof(Value)), "this list");
  std::vector<Value> results;
  std::vector<Value> elements;
  for (std::size_t k = 0; k < shape[0]; ++k) {
    elements.clear();
    for (const Value& argument : arguments) {
      elements.push_back(is_sequence(argument)
                             ? element_at(s, argument, static_cast<double>(k), argument.span)
                             : argument);
    }
    results.push_back(broadcast(s, elements, span, operation));
  }
  return make_list(std::move(results), span);
}

}  // namespace sepset::semantics
