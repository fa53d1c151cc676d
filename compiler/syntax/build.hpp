#pragma once

#include <string>
#include <vector>

#include "SepsetParser.h"
#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/syntax/ast.hpp"
#include "compiler/syntax/token.hpp"

namespace sepset::syntax {

using Parser = sepset_grammar::SepsetParser;

// One run reports this many syntax errors at most.
inline constexpr std::size_t kMostErrors = 20;

// Turns ANTLR's parse tree into ours. What the grammar lets through only so that it can be
// explained is appended to `errors`; nesting past the limit throws InputError.
class TreeBuilder {
 public:
  TreeBuilder(Tokens& tokens, std::vector<Diagnostic>& errors) : tokens_(tokens), errors_(errors) {}

  ast::Statement statement(Parser::StatementContext* node);
  ast::Query query(antlr4::Token* label, Parser::QuestionContext* asked,
                   Parser::EngineContext* chosen);
  ast::Given given(Parser::GivenContext* node);
  ast::EngineCall engine(Parser::EngineContext* node);
  ast::Expr expression(Parser::ExpressionContext* node);

 private:
  class Grouper;
  // Counts `levels` of nesting while it lives.
  class Nested {
   public:
    Nested(TreeBuilder& builder, Span span, std::size_t levels = 1);
    ~Nested() { depth_ -= levels_; }
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;

   private:
    std::size_t& depth_;
    std::size_t levels_;
  };

  ast::Statement binding(Parser::BindingContext* node);
  ast::Statement constant(Parser::ConstantContext* node);
  ast::ParamDecl unknowns(Parser::UnknownsContext* node);
  ast::Declarator declarator(Parser::DeclaratorContext* node);
  ast::Statement term(Parser::TermContext* node);
  ast::VarDecl variables(Parser::VariablesContext* node);
  ast::Plate plate(Parser::PlateContext* node);
  ast::Assert assertion(Parser::AssertionContext* node);
  ast::Question question(Parser::QuestionContext* node);

  ast::Expr reference(Parser::ReferenceContext* node);
  ast::Expr operand(Parser::OperandContext* node);
  ast::Expr atom(Parser::OperandContext* node);
  ast::Expr literal(antlr4::Token* token);
  ast::Expr braces(Parser::OperandContext* node, Span whole);
  ast::Table table(Parser::OperandContext* node);
  ast::Expr with_suffixes(ast::Expr base, std::uint32_t begin,
                          const std::vector<Parser::SuffixContext*>& suffixes);
  std::vector<ast::Argument> arguments(Parser::ArgumentsContext* node);
  ast::Clauses clauses(Parser::ClausesContext* node);
  ast::Name name(antlr4::Token* token);
  std::string unquoted(Span quoted);

  template <class Node, class Built>
  std::vector<Built> each(const std::vector<Node*>& nodes, Built (TreeBuilder::*build)(Node*)) {
    std::vector<Built> built;
    built.reserve(nodes.size());
    for (Node* node : nodes) built.push_back((this->*build)(node));
    return built;
  }
  void report(Span where, std::string message, std::string hint = {});

  static ast::Op binary_operator(antlr4::Token* token);
  static Kind kind(antlr4::Token* token) { return static_cast<Kind>(token->getType()); }
  [[nodiscard]] Span span(antlr4::Token* first, antlr4::Token* last) const {
    return {tokens_.source, static_cast<std::uint32_t>(first->getStartIndex()),
            static_cast<std::uint32_t>(last->getStopIndex() + 1)};
  }
  [[nodiscard]] Span span(antlr4::Token* token) const { return span(token, token); }
  [[nodiscard]] Span span(antlr4::ParserRuleContext* node) const {
    return span(node->start, node->stop);
  }

  Tokens& tokens_;
  std::vector<Diagnostic>& errors_;
  std::size_t depth_ = 0;
};

}  // namespace sepset::syntax
