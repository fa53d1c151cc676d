#include "tests/compiler/syntax/describe.hpp"

#include <fmt/core.h>

#include <array>

#include "compiler/syntax/parse.hpp"
#include "compiler/syntax/quote.hpp"

namespace sepset::test {
namespace {

using namespace ast;

struct Printer {
  using Text = std::string;

  template <class... Parts>
  Text form(Text head, const Parts&... parts) const {
    for (const Text& part : {(*this)(parts)...}) head += part.empty() ? "" : " " + part;
    return "(" + head + ")";
  }
  template <class Item>
  Text operator()(const std::vector<Item>& items) const {
    Text text;
    for (const Item& item : items) text += (text.empty() ? "" : " ") + (*this)(item);
    return text;
  }
  template <class Item>
  Text operator()(const std::optional<Item>& item) const {
    return item ? (*this)(*item) : "";
  }
  Text operator()(const ExprPtr& e) const { return e ? (*this)(*e) : ""; }
  Text operator()(const Expr& e) const { return std::visit(*this, e.node); }
  Text operator()(const Statement& s) const { return std::visit(*this, s.node); }
  Text operator()(double value) const { return fmt::format("{}", value); }
  Text operator()(const Name& name) const { return quote_name(name.text); }
  Text operator()(Op op) const {
    constexpr std::array kSigns = {"or", "xor", "and", "not", "==", "!=", "<", "<=",  ">", ">=",
                                   "..", "..<", "+",   "-",   "*",  "/",  "%", "neg", "^"};
    return kSigns.at(static_cast<std::size_t>(op));
  }
  Text operator()(Edges::Kind kind) const {
    return std::array{"->", "--", "<->"}.at(static_cast<std::size_t>(kind));
  }

  Text operator()(const Number& e) const { return (*this)(e.value); }
  Text operator()(const Boolean& e) const { return e.value ? "true" : "false"; }
  Text operator()(const String& e) const { return quote_string(e.value); }
  Text operator()(const Identifier& e) const { return quote_name(e.name); }
  Text operator()(const Wildcard& /*e*/) const { return "_"; }
  Text operator()(const Unary& e) const { return form((*this)(e.op), e.operand); }
  Text operator()(const Binary& e) const { return form((*this)(e.op), e.left, e.right); }
  Text operator()(const Chain& e) const { return form((*this)(e.ops), e.operands); }
  Text operator()(const If& e) const { return form("if", e.condition, e.then, e.otherwise); }
  Text operator()(const Argument& e) const {
    return e.name ? form("=", e.name, e.value) : (*this)(e.value);
  }
  Text operator()(const Call& e) const { return form("call", e.function, e.arguments); }
  Text operator()(const Index& e) const { return form("index", e.base, e.indices); }
  Text operator()(const Field& e) const { return form("field", e.base, e.name); }
  Text operator()(const List& e) const { return form("list", e.items); }
  Text operator()(const NumberList& e) const { return form("numbers", e.values); }
  Text operator()(const Set& e) const { return form("set", e.items); }
  Text operator()(const Map& e) const { return form("map", e.keys, e.values); }
  Text operator()(const Binder& e) const { return form("in", e.names, e.over); }
  Text operator()(const Clauses& e) const { return form("for", e.binders, e.filter); }
  Text operator()(const Comprehension& e) const { return form("each", e.body, e.clauses); }
  Text operator()(const TableRow& e) const { return form("row", e.keys, e.value); }
  Text operator()(const Table& e) const { return form("table", e.subjects, e.rows); }

  Text operator()(const Import& s) const { return form("import", s.path); }
  Text operator()(const TypeDecl& s) const { return form("type", s.name, s.domain); }
  Text operator()(const Declarator& s) const { return form((*this)(s.name), s.dimensions); }
  Text operator()(const VarDecl& s) const { return form("var", s.variables, s.domain); }
  Text operator()(const ParamDecl& s) const {
    return form(s.fixed ? "const" : "param", s.parameters, s.space, s.value);
  }
  Text operator()(const ConstDecl& s) const { return form("const", s.name, s.value); }
  Text operator()(const DataDecl& s) const { return form("data", s.name, s.reader); }
  Text operator()(const FnDecl& s) const { return form("fn", s.name, s.parameters, s.body); }
  Text operator()(const Plate& s) const { return form("plate", s.clauses, s.body); }
  Text operator()(const Conditional& s) const { return form("~", s.child, s.distribution); }
  Text operator()(const Definition& s) const { return form(":=", s.child, s.value); }
  Text operator()(const Potential& s) const {
    return form(std::array{"factor", "energy", "require"}.at(static_cast<int>(s.kind)), s.value);
  }
  Text operator()(const Observe& s) const { return form("observe", s.subject, s.value); }
  Text operator()(const Edges& s) const { return form((*this)(s.kinds), s.nodes); }
  Text operator()(const Setting& s) const { return form("=", s.name, s.value); }
  Text operator()(const Given& s) const { return form("|", s.subject, s.value); }
  Text operator()(const Question& s) const {
    return form(s.kind.text, s.arguments, s.settings, s.given);
  }
  Text operator()(const EngineCall& s) const { return form("using", s.name, s.options); }
  Text operator()(const Query& s) const { return form("query", s.name, s.question, s.engine); }
  Text operator()(const Assert& s) const { return form(s.negated ? "deny" : "assert", s.question); }
};

}  // namespace

std::string describe(const Expr& expr) { return Printer()(expr); }

std::string describe(const Query& query) { return Printer()(query); }

std::string describe_program(const std::string& text) {
  const File file = parse_file(std::make_shared<const Source>(Source{"m.sep", text}));
  std::string lines;
  for (const Statement& statement : file.statements) {
    lines += (lines.empty() ? "" : "\n") + Printer()(statement);
  }
  return lines;
}

}  // namespace sepset::test
