#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/diagnostics/source.hpp"

// The syntax tree: what was written, with no meaning attached. Never deeper than a small multiple
// of limits::kNesting, so it may be walked by recursion. Parentheses leave no node.
namespace sepset::ast {

struct Expr;
using ExprPtr = std::unique_ptr<Expr>;

struct Name {
  std::string text;  // without backticks
  Span span;
};

// `i in xs`, or `(p, q) in edges(G)`
struct Binder {
  std::vector<Name> names;
  ExprPtr over;
};

// The head of a plate, generator or comprehension.
struct Clauses {
  std::vector<Binder> binders;
  ExprPtr filter;  // may be null
};

enum class Op : std::uint8_t {
  logical_or,
  logical_xor,
  logical_and,
  logical_not,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  range_inclusive,
  range_exclusive,
  add,
  subtract,
  multiply,
  divide,
  modulo,
  negate,
  power,
};

struct Number {
  double value;
};
struct Boolean {
  bool value;
};
struct String {
  std::string value;
};
struct Identifier {
  std::string name;
};
struct Wildcard {};  // `_`: only as a table key, or as the value of a query's evidence
struct Unary {
  Op op;
  ExprPtr operand;
};
// Comparisons, ranges and `^`.
struct Binary {
  Op op;
  ExprPtr left;
  ExprPtr right;
};
// A left-to-right run at one level (`or xor`, `and`, `+ -`, `* / %`), flat however long it is.
struct Chain {
  std::vector<Expr> operands;
  std::vector<Op> ops;
};
struct If {
  ExprPtr condition;
  ExprPtr then;
  ExprPtr otherwise;
};
struct Argument {
  std::optional<Name> name;
  ExprPtr value;
  ExprPtr subject;  // in place of a name, in `do(x[0] = 1)` after a bar; else null
};
struct Call {
  Name function;
  std::vector<Argument> arguments;
};
struct Index {
  ExprPtr base;
  std::vector<Expr> indices;
};
struct Field {
  ExprPtr base;
  Name name;
};
struct List {
  std::vector<Expr> items;
};
// A list of nothing but number literals may come as this, so that large tables stay cheap.
struct NumberList {
  std::vector<double> values;
};
// `{a, b}`, or `{}`
struct Set {
  std::vector<Expr> items;
};
struct Map {
  std::vector<Expr> keys;
  std::vector<Expr> values;
};
// `[body for ...]`, or `body for ...` as a call's only argument.
struct Comprehension {
  ExprPtr body;
  Clauses clauses;
};
struct TableRow {
  std::vector<Expr> keys;
  ExprPtr value;
  Span span;
};
struct Table {
  std::vector<Expr> subjects;
  std::vector<TableRow> rows;
};

struct Expr {
  std::variant<Number, Boolean, String, Identifier, Wildcard, Unary, Binary, Chain, If, Call, Index,
               Field, List, NumberList, Set, Map, Comprehension, Table>
      node;
  Span span;
};

struct Setting {
  Name name;
  Expr value;
};
struct EngineCall {
  Name name;
  std::vector<Setting> options;
};
// After the bar: `x = e`, a condition, `do(...)`, or a bare `x` in a separation.
struct Given {
  Expr subject;
  std::optional<Expr> value;
};
// `kind(arguments, settings | given)`
struct Question {
  Name kind;
  std::vector<Expr> arguments;
  std::vector<Setting> settings;  // `count = 10`
  std::vector<Given> given;
  Span span;
};

struct Statement;

// `import "base.sep"`. expand_imports sets the last two, in the first import of each file.
struct Import {
  Name path;
  SharedSource source;
  std::vector<Span> left_out;  // its queries and assertions
};
struct TypeDecl {
  Name name;
  Expr domain;
};
struct Declarator {
  Name name;
  std::vector<Expr> dimensions;
  Span span;
};
struct VarDecl {
  std::vector<Declarator> variables;
  std::optional<Expr> domain;
};
struct ConstDecl {
  Name name;
  Expr value;
};
// `param a, b[K] : space = start`, or `const b[K] : space = value`
struct ParamDecl {
  std::vector<Declarator> parameters;
  Expr space;
  std::optional<Expr> value;
  bool fixed = false;  // a `const`
};
struct DataDecl {
  Name name;
  Expr reader;
};
struct FnDecl {
  Name name;
  std::vector<Name> parameters;
  Expr body;
};
struct Plate {
  Clauses clauses;
  std::vector<Statement> body;
  Span head;
};  // head: the clauses
struct Conditional {
  Expr child;
  Expr distribution;
};
struct Definition {
  Expr child;
  Expr value;
};
struct Potential {
  enum class Kind : std::uint8_t { factor, energy, require };
  Kind kind;
  Expr value;
};
struct Observe {
  Expr subject;
  Expr value;
};
// `a -> b -- c <-> d`
struct Edges {
  enum class Kind : std::uint8_t { directed, undirected, bidirected };
  std::vector<Expr> nodes;
  std::vector<Kind> kinds;
};
struct Query {
  Name name;
  Question question;
  std::optional<EngineCall> engine;
};
// `assert not separated(a, b)`, `assert mean(x) < 3 using jt`
struct Assert {
  bool negated;
  Question question;
  Op relation = Op::less;
  std::optional<Expr> bound;
  std::optional<EngineCall> engine;
};

struct Statement {
  std::variant<TypeDecl, VarDecl, ConstDecl, ParamDecl, DataDecl, FnDecl, Plate, Conditional,
               Definition, Potential, Observe, Edges, Query, Assert, Import>
      node;
  Span span;
};

struct File {
  SharedSource source;
  std::vector<Statement> statements;
  bool expanded = false;  // each Import is followed by the statements that it brings
};

}  // namespace sepset::ast
