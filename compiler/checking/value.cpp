#include "compiler/checking/value.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "compiler/checking/session.hpp"
#include "compiler/limits.hpp"
#include "runtime/support/overloaded.hpp"

namespace sepset::semantics {
namespace {

const Items* items_of(const Value& value) {
  if (const auto* list = value.as<List>()) return list->items.get();
  if (const auto* map = value.as<Map>()) return map->items.get();
  if (const auto* choice = value.as<Choice>()) return choice->options.get();
  if (const auto* distribution = value.as<Distribution>()) return distribution->parameters.get();
  return nullptr;
}

std::uint8_t own_dependence(const Value& value) {
  if (const auto* number = value.as<Number>()) return number->value.depends();
  if (const auto* member = value.as<Member>()) return member->position.depends();
  if (const auto* array = value.as<Array>()) return array->offset.depends();
  if (const auto* array = value.as<FormulaArray>())
    return array->offset.depends() | array->data->depends;
  if (const auto* range = value.as<Range>()) return range->first.depends() | range->count.depends();
  if (const auto* site = value.as<Site>()) return site->index.depends();
  if (const auto* choice = value.as<Choice>()) return choice->index.depends();
  return value.is<Variables>() ? kState : 0;
}

void require_depth(std::size_t depth, Span span) {
  if (depth <= 2 * limits::kNesting) return;
  throw InputError(error_at(
      span, fmt::format("this value is nested past the limit of {} levels", 2 * limits::kNesting)));
}

std::shared_ptr<Constants> pack_numbers(const std::vector<Value>& values, Span span) {
  auto packed = std::make_shared<Constants>();
  packed->boolean = !values.empty();
  packed->values.reserve(values.size());
  for (const Value& value : values) {
    const auto* number = value.as<Number>();
    if (number == nullptr || !number->value.constant()) return nullptr;
    packed->boolean = packed->boolean && number->boolean;
    packed->push_back(number->value.precise());
  }
  packed->shape = {values.size()};
  packed->rows = {span};
  return packed;
}

std::shared_ptr<Constants> stack_arrays(const std::vector<Value>& values) {
  const Array& first = *values[0].as<Array>();
  const std::span<const std::size_t> shape = first.shape();
  for (const Value& value : values) {
    const auto* array = value.as<Array>();
    if (array == nullptr || !array->offset.constant() || array->data->place || array->data->labels)
      return nullptr;
    const std::span<const std::size_t> own = array->shape();
    if (!std::equal(shape.begin(), shape.end(), own.begin(), own.end())) return nullptr;
  }
  // A list only refers to its items, so a large one that repeats an array costs nothing.
  constexpr std::size_t kMostCopied = 1U << 24;
  if (product_of(shape) * values.size() > kMostCopied) return nullptr;
  require_depth(shape.size() + 1, values[0].span);

  auto stacked = std::make_shared<Constants>();
  stacked->shape = {values.size()};
  stacked->shape.insert(stacked->shape.end(), shape.begin(), shape.end());
  stacked->boolean = true;
  const std::size_t rows = shape.back() == 0 ? 0 : product_of(shape) / shape.back();
  for (const Value& value : values) {
    const Array& array = *value.as<Array>();
    const std::span<const double> numbers = numbers_of(array);
    const auto start = static_cast<std::size_t>(array.offset.value) * numbers.size();
    for (std::size_t k = 0; k < numbers.size(); ++k) stacked->push_back((*array.data)[start + k]);
    stacked->boolean = stacked->boolean && array.data->boolean;
    if (array.data->rows.empty() || rows == 0) continue;
    const Span* from = &array.data->rows[static_cast<std::size_t>(array.offset.value) * rows];
    stacked->rows.insert(stacked->rows.end(), from, from + rows);
  }
  if (stacked->rows.size() != rows * values.size()) stacked->rows.clear();
  return stacked;
}

std::string describe_variables(const Variables& variables) {
  if (!variables.shape().empty()) return "an array of variables";
  const Domain& domain = *variables.declared->domain;
  if (domain.kind() != Domain::Kind::named) return "a variable";
  if (domain.grid() != nullptr) return "a variable whose states are sites";
  return "a variable with the named states " + domain.describe();
}

std::string describe_array(const Array& array) {
  if (array.shape().empty()) return "one value from a data file";
  if (array.shape().size() == 1) return "a list";
  return "an array of shape " + format_shape(array.shape());
}

}  // namespace

Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

const DomainPtr& boolean_domain() {
  static const DomainPtr domain = std::make_shared<const Domain>(Domain::boolean());
  return domain;
}

std::size_t product_of(std::span<const std::size_t> shape) {
  std::size_t product = 1;
  for (const std::size_t size : shape) product *= size;
  return product;
}

std::string format_shape(std::span<const std::size_t> shape) {
  std::string text;
  for (const std::size_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

ItemsPtr make_items(std::vector<Value> values) {
  Items items{.written_out = values.size()};
  for (const Value& value : values) {
    const Items* inner = items_of(value);
    if (inner == nullptr) continue;
    require_depth(items.depth = std::max(items.depth, inner->depth + 1), value.span);
    items.written_out += inner->written_out;
    if (items.written_out > limits::kGroundingSteps) {
      throw InputError(too_many_steps(value.span));
    }
  }
  items.values = std::move(values);
  return std::make_shared<const Items>(std::move(items));
}

Value make_list(std::vector<Value> values, Span span) {
  const bool nested = !values.empty() && values[0].is<Array>();
  if (auto dense = nested ? stack_arrays(values) : pack_numbers(values, span)) {
    return {Array{std::move(dense)}, span};
  }
  return {List{make_items(std::move(values))}, span};
}

Value make_array(Buffer<double> values, Span span) {
  auto array = std::make_shared<Constants>();
  array->shape = {values.size()};
  array->values = std::move(values);
  array->rows = {span};
  return {Array{std::move(array)}, span};
}

std::span<const double> numbers_of(const Array& array) {
  const std::size_t size = product_of(array.shape());
  return {array.data->values.data() + static_cast<std::size_t>(array.offset.value) * size, size};
}

const Labels* labels_of(const Value& value) {
  if (const auto* array = value.as<Array>()) return array->data->labels.get();
  if (const auto* array = value.as<FormulaArray>()) return array->data->labels.get();
  return nullptr;
}

const Value& representative(const Value& value) {
  const Value* shown = &value;
  while (const auto* choice = shown->as<Choice>()) {
    const std::vector<Value>& options = choice->options->values;
    const auto sound =
        std::ranges::find_if(options, [](const Value& option) { return !option.is<Failure>(); });
    shown = sound == options.end() ? options.data() : &*sound;
  }
  return *shown;
}

std::uint8_t dependence_of(const Value& value) {
  std::uint8_t depends = 0;
  std::unordered_set<const Items*> seen;
  std::vector<const Value*> pending{&value};
  while (!pending.empty()) {
    const Value& next = *pending.back();
    pending.pop_back();
    depends |= own_dependence(next);
    const Items* items = items_of(next);
    if (items == nullptr || !seen.insert(items).second) continue;
    for (const Value& item : items->values) pending.push_back(&item);
  }
  return depends;
}

std::string describe(const Value& value) {
  using Words = std::string;
  return std::visit(
      Overloaded{
          [](const Number& number) -> Words {
            if (number.value.is(Op::parameter)) return "a parameter";
            return number.boolean ? "a boolean" : "a number";
          },
          [](const FormulaArray& array) -> Words {
            return (array.data->labels ? "an array of parameters of shape "
                                       : "an array of shape ") +
                   format_shape(array.shape());
          },
          [](const Member& member) -> Words { return "a state of " + member.domain->describe(); },
          [](const Text&) -> Words { return "a string"; },
          [](const Array& array) { return describe_array(array); },
          [](const Variables& variables) { return describe_variables(variables); },
          [](const List&) -> Words { return "a list"; },
          [](const Map&) -> Words { return "a map"; },
          [](const Range&) -> Words { return "a range"; },
          [](const Type&) -> Words { return "a domain"; },
          [](const Sites&) -> Words { return "a grid"; },
          [](const Edges&) -> Words { return "a grid's edges"; },
          [](const Site&) -> Words { return "a grid's site"; },
          [](const Records&) -> Words { return "a table of records"; },
          [](const Distribution&) -> Words { return "a distribution"; },
          [](const auto&) -> Words { return "a name"; }},
      representative(value).content);
}

std::string show(const Value& value) {
  if ((own_dependence(value) & kInstance) != 0) return describe(value);
  if (const auto* number = value.as<Number>(); number != nullptr && number->value.constant()) {
    if (number->boolean) return number->value.is(0.0) ? "false" : "true";
    return format_number(number->value.value);
  }
  if (const auto* member = value.as<Member>(); member != nullptr && member->position.constant()) {
    return member->domain->text(static_cast<State>(member->position.value));
  }
  if (const auto* text = value.as<Text>()) return text->text;
  if (const auto* bare = value.as<Bare>()) return std::string(bare->name);
  if (const auto* site = value.as<Site>(); site != nullptr && site->index.constant()) {
    const auto index = static_cast<std::size_t>(site->index.value);
    return fmt::format("({})", fmt::join(site->grid.place(index), ", "));
  }
  if (const auto* variables = value.as<Variables>();
      variables != nullptr && variables->depth == 0) {
    return variables->declared->name;
  }
  const auto* cell = value.as<Array>();
  if (cell == nullptr || !cell->shape().empty() || !cell->offset.constant()) return describe(value);
  const auto at = static_cast<std::size_t>(cell->offset.value);
  return cell->data->cells ? cell->data->cells->texts[at] : format_number(cell->data->values[at]);
}

}  // namespace sepset::semantics
