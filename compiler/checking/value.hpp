#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "compiler/evaluation/arena.hpp"
#include "runtime/graph/grid.hpp"

// What an expression comes to before any variable has a state. Its shape is known; the numbers in
// it may be formulas over the plate's instance and the variables' states.
namespace sepset::semantics {

using DomainPtr = std::shared_ptr<const Domain>;

struct Value;

struct Items {
  std::vector<Value> values;
  // Both are limited. Items may be shared, so the second can grow exponentially.
  std::size_t depth = 1;
  std::size_t written_out = 0;
};
using ItemsPtr = std::shared_ptr<const Items>;

// A column of a records file, as it was written.
struct Cells {
  std::vector<std::string> texts;
  std::shared_ptr<const NumberArray> missing;  // 1 or 0
  bool textual = false;                        // some cell is a name rather than a number
};

// What a `param`, or a `const` with a space, declares about its axes.
struct Labels {
  std::vector<DomainPtr> axes;  // null where a number sizes one
  bool simplex = false;         // the last holds a distribution
};

// An array that depends on parameters, as one formula for all its elements.
struct Formulas {
  static constexpr std::uint32_t kPlace = UINT32_MAX;  // the input that says which element

  Scalar element;
  std::vector<std::size_t> shape;
  std::uint8_t depends = kParameter;  // apart from the place
  bool boolean = false;
  std::shared_ptr<const Labels> labels;
};

struct Constants : NumberArray {
  bool boolean = false;
  std::vector<Span> rows;  // where a literal's innermost lists were written
  std::shared_ptr<const Cells> cells;
  std::shared_ptr<const Labels> labels;
};

// A `var`, as expressions see it.
struct Declared {
  std::size_t position = 0;  // in Model::variables
  std::string name;
  DomainPtr domain;
  std::vector<std::size_t> shape;
  std::vector<DomainPtr> labels;  // per axis; null where a number sizes it
};

struct Number {
  Scalar value;
  bool boolean = false;
};
// A state of a finite domain.
struct Member {
  Scalar position;
  DomainPtr domain;
};
struct Text {
  std::string text;
};
// A name that is not declared, until its place says whose state it is.
struct Bare {
  std::string name;
};
// Part of an array: `offset` counts in units of what is left after `depth` indices. An element of
// a data file stays in this form, because it may be missing, a number or a state's name.
struct Array {
  std::shared_ptr<const Constants> data;
  std::size_t depth = 0;
  Scalar offset;

  [[nodiscard]] std::span<const std::size_t> shape() const {
    return std::span(data->shape).subspan(depth);
  }
};
// The same for formulas. It has an axis left, since an element is a Number.
struct FormulaArray {
  std::shared_ptr<const Formulas> data;
  std::size_t depth = 0;
  Scalar offset;

  [[nodiscard]] std::span<const std::size_t> shape() const {
    return std::span(data->shape).subspan(depth);
  }
};
// The same for variables. The offset never depends on a state: that is a Choice.
struct Variables {
  std::shared_ptr<const Declared> declared;
  std::size_t depth = 0;
  Scalar offset;

  [[nodiscard]] std::span<const std::size_t> shape() const {
    return std::span(declared->shape).subspan(depth);
  }
};
struct List {
  ItemsPtr items;
};
struct Map {
  DomainPtr keys;
  ItemsPtr items;
  std::shared_ptr<const std::vector<Span>> key_spans;
};
struct Range {
  Scalar first;
  Scalar count;
};
struct Type {
  DomainPtr domain;
};
struct Sites {
  Grid grid;
};
struct Edges {
  Grid grid;
};
struct Site {
  Grid grid;
  Scalar index;
};
struct Records {
  struct Table {
    std::vector<std::string> header;
    std::vector<std::shared_ptr<const Constants>> columns;
    std::size_t rows = 0;
  };
  std::shared_ptr<const Table> table;
};
struct Family;
struct Distribution {
  const Family* family;
  ItemsPtr parameters;  // checked numbers, and then any `on`
  bool has_on = false;
  bool truncated = false;
};
// The option that `index` picks. Whatever is done to a choice is done to each option.
struct Choice {
  Scalar index;
  ItemsPtr options;
};
// An option that is an error if it is ever picked.
struct Failure {
  std::shared_ptr<const Error> error;
};

struct Value {
  std::variant<Number, Member, Text, Bare, Array, FormulaArray, Variables, List, Map, Range, Type,
               Sites, Edges, Site, Records, Distribution, Choice, Failure>
      content;
  Span span;
  const std::string* name = nullptr;  // where this is just the name of a declaration

  Value() = default;
  template <class Content>
  Value(Content what, Span where) : content(std::move(what)), span(where) {}
  // Out of line, because a variant's are large and every stage uses them.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  template <class Content>
  [[nodiscard]] const Content* as() const {
    return std::get_if<Content>(&content);
  }
  template <class Content>
  [[nodiscard]] bool is() const {
    return as<Content>() != nullptr;
  }
};

const DomainPtr& boolean_domain();
std::size_t product_of(std::span<const std::size_t> shape);
// "[3, 4]"
std::string format_shape(std::span<const std::size_t> shape);

// Throws InputError past the limits.
ItemsPtr make_items(std::vector<Value> values);
// A dense array where the values allow one, else a list.
Value make_list(std::vector<Value> values, Span span);
Value make_array(Buffer<double> values, Span span);

// The numbers of an array whose place is known.
std::span<const double> numbers_of(const Array& array);
// Null unless it is part of a declared parameter, or of a constant with a space.
const Labels* labels_of(const Value& value);
// The first option that is not a failure, however deep; any other value is its own.
const Value& representative(const Value& value);
// What the value's formulas depend on, its variables included.
std::uint8_t dependence_of(const Value& value);

// "a list", "a variable with the states {no, yes}", ...
std::string describe(const Value& value);
// A constant as a note shows it: "4", "(0, 1)", "Oslo".
std::string show(const Value& value);

}  // namespace sepset::semantics
