#include "compiler/syntax/parse.hpp"

#include <algorithm>
#include <optional>

#include "compiler/limits.hpp"
#include "compiler/syntax/build.hpp"
#include "compiler/syntax/explain.hpp"
#include "compiler/syntax/other_formats.hpp"

namespace sepset {
namespace syntax {
namespace {

// One of our tokens, as ANTLR wants to see it.
class TokenView final : public antlr4::Token {
 public:
  TokenView(const syntax::Token& token, std::size_t index) : token_(&token), index_(index) {}

  std::size_t getType() const override {
    return token_->is(Kind::EndOfFile) ? EOF : static_cast<std::size_t>(token_->kind);
  }
  std::size_t getTokenIndex() const override { return index_; }
  std::size_t getStartIndex() const override { return token_->begin; }
  std::size_t getStopIndex() const override { return std::size_t{token_->end} - 1; }
  std::size_t getChannel() const override { return DEFAULT_CHANNEL; }
  // Only ANTLR's own messages use the rest.
  std::string getText() const override { return {}; }
  std::size_t getLine() const override { return 0; }
  std::size_t getCharPositionInLine() const override { return 0; }
  antlr4::TokenSource* getTokenSource() const override { return nullptr; }
  antlr4::CharStream* getInputStream() const override { return nullptr; }
  std::string toString() const override { return {}; }

 private:
  const syntax::Token* token_;
  std::size_t index_;
};

class TokenReader final : public antlr4::TokenStream {
 public:
  explicit TokenReader(const std::vector<Token>& tokens) {
    views_.reserve(tokens.size());
    for (const Token& token : tokens) views_.emplace_back(token, views_.size());
  }

  antlr4::Token* LT(ssize_t offset) override {
    const ssize_t at = static_cast<ssize_t>(at_) + (offset > 0 ? offset - 1 : offset);
    return at < 0 ? nullptr : get(std::min<std::size_t>(at, views_.size() - 1));
  }
  std::size_t LA(ssize_t offset) override { return LT(offset)->getType(); }
  antlr4::Token* get(std::size_t index) const override { return &views_[index]; }
  void consume() override { ++at_; }
  ssize_t mark() override { return 0; }
  void release(ssize_t /*marker*/) override {}
  std::size_t index() override { return at_; }
  void seek(std::size_t index) override { at_ = index; }
  std::size_t size() override { return views_.size(); }
  // Only ANTLR's own messages use the rest.
  antlr4::TokenSource* getTokenSource() const override { return nullptr; }
  std::string getSourceName() const override { return {}; }
  std::string getText() override { return {}; }
  std::string getText(const antlr4::misc::Interval& /*range*/) override { return {}; }
  std::string getText(antlr4::RuleContext* /*node*/) override { return {}; }
  std::string getText(antlr4::Token* /*first*/, antlr4::Token* /*last*/) override { return {}; }

 private:
  mutable std::vector<TokenView> views_;
  std::size_t at_ = 0;
};

Failure::Within within(antlr4::ParserRuleContext* node, const Failure& failure) {
  using enum Failure::Within;
  if (failure.expects(Kind::Var)) return statement_start;
  switch (node->getRuleIndex()) {
    case Parser::RulePlate:
      return failure.expects(Kind::RightBrace) ? statement_start : other;
    case Parser::RuleTerm:
      return term;
    case Parser::RuleUnknowns:
      return parameters;
    case Parser::RuleQuery:
      return query;
    case Parser::RuleQuestion:
      return question;
    case Parser::RuleBinder:
      return binder;
    case Parser::RuleSuffix:
      return index;
    case Parser::RuleKey:
      return table_rows;
    case Parser::RuleRow:
      return failure.expects(Kind::End) ? row_value : table_rows;
    case Parser::RuleOperand: {
      const auto* atom = static_cast<Parser::OperandContext*>(node)->atom;
      const bool is_table = atom != nullptr && atom->getType() == Parser::Table;
      return is_table && failure.expects(Kind::RightBrace) ? table_rows : other;
    }
    case Parser::RuleStatement:
      if (node->start->getType() == Parser::Var) return variables;
      if (node->start->getType() == Parser::Param) return parameters;
      return node->start->getType() == Parser::Observe ? observation : other;
    default:
      return other;
  }
}

// Throws a Failure at the first error. Recovery is Reader's business.
class StopAtError final : public antlr4::DefaultErrorStrategy {
 public:
  void sync(antlr4::Parser* /*parser*/) override {}
  void reportMatch(antlr4::Parser* /*parser*/) override {}
  antlr4::Token* recoverInline(antlr4::Parser* parser) override { stop(*parser); }
  void reportError(antlr4::Parser* parser, const antlr4::RecognitionException& /*e*/) override {
    stop(*parser);
  }

 private:
  [[noreturn]] static void stop(antlr4::Parser& parser) {
    Failure failure{parser.getCurrentToken()->getTokenIndex()};
    for (const ssize_t type : parser.getExpectedTokens().toList()) {
      failure.expected.push_back(type < 0 ? Kind::EndOfFile : static_cast<Kind>(type));
    }
    failure.within = within(parser.getContext(), failure);
    throw Failure(std::move(failure));
  }
};

// Stops before the recursion of the generated rules can overflow the stack.
class BoundedParser final : public Parser {
 public:
  explicit BoundedParser(antlr4::TokenStream* input) : SepsetParser(input) {
    removeErrorListeners();
    setErrorHandler(std::make_shared<StopAtError>());
    getInterpreter<antlr4::atn::ParserATNSimulator>()->setPredictionMode(
        antlr4::atn::PredictionMode::SLL);
  }

  void enterRule(antlr4::ParserRuleContext* node, std::size_t state, std::size_t rule) override {
    while (!path_.empty() && path_.back().node != node->parent) path_.pop_back();
    const bool nests = rule == RuleExpression || rule == RulePlate;
    const std::size_t depth = (path_.empty() ? 0 : path_.back().depth) + (nests ? 1 : 0);
    if (depth > limits::kNesting)
      throw Failure{.at = getCurrentToken()->getTokenIndex(), .too_deep = true};
    path_.push_back({node, depth});
    SepsetParser::enterRule(node, state, rule);
  }

 private:
  struct Step {
    const antlr4::tree::ParseTree* node;
    std::size_t depth;
  };

  std::vector<Step> path_;  // from the root to the rule last entered
};

Tokens tokenize(const Source& source) {
  Tokens tokens = scan(source, NumberLists::as_one_token);
  tokens.items = filter(tokens.items);
  return tokens;
}

class Reader {
 public:
  explicit Reader(const Source& source)
      : tokens_(tokenize(source)),
        input_(tokens_.items),
        parser_(&input_),
        builder_(tokens_, errors_) {}

  // A statement at a time, so that the parse tree never holds more than one.
  std::vector<ast::Statement> statements(bool forgiving = false) {
    std::vector<ast::Statement> statements;
    while (!tokens_.items[input_.index()].is(Kind::EndOfFile) && errors_.size() < kMostErrors) {
      const std::size_t start = input_.index();
      const std::size_t known = errors_.size();
      const auto stopped_at = attempt([&] {
        ast::Statement statement = builder_.statement(parser_.statement());
        if (errors_.size() == known) statements.push_back(std::move(statement));
      });
      if (stopped_at) input_.seek(cut_statement(start, *stopped_at));
      parser_.getTreeTracker().reset();
    }
    if (!forgiving) throw_errors();
    return statements;
  }

  [[nodiscard]] bool has_errors() const { return !errors_.empty(); }

  template <class Result, class Read>
  Result lone(Read read) {
    std::optional<Result> result;
    attempt([&] { result = read(parser_, builder_); });
    throw_errors();
    return *std::move(result);
  }

 private:
  // Notes any error. Returns the position of the token at which the parser stopped, if it did.
  template <class Action>
  std::optional<std::size_t> attempt(Action action) {
    try {
      action();
    } catch (const Failure& failure) {
      errors_.push_back(explain(tokens_, failure));
      return failure.at;
    } catch (const InputError& error) {
      errors_.push_back(error.errors().front());
    }
    return std::nullopt;
  }

  // Cuts the innermost statement or table row around `at` out of the top-level statement that
  // begins at `start`. Returns where the rest now begins, to be parsed again for further errors.
  std::size_t cut_statement(std::size_t start, std::size_t at) {
    std::vector<Token>& items = tokens_.items;
    // For each open bracket, where its latest statement or row would have begun.
    std::vector<std::size_t> begins{start};
    std::size_t depth_at_fault = SIZE_MAX;
    for (std::size_t i = start;; ++i) {
      const Token& token = items[i];
      if (token.closes() && token.link != Token::kNoLink) begins.pop_back();
      if (i >= at) depth_at_fault = std::min(depth_at_fault, begins.size());
      if (token.opens()) begins.push_back(i + 1);
      if (!token.is(Kind::End)) continue;
      if (i >= at && begins.size() == depth_at_fault) {
        const auto first = items.begin();
        return std::move_backward(first + start, first + begins.back(), first + i + 1) - first;
      }
      begins.back() = i + 1;
    }
  }

  void throw_errors() {
    if (!errors_.empty()) throw InputError(std::move(errors_));
  }

  std::scoped_lock<std::recursive_mutex> turn_{antlr_guard};
  Tokens tokens_;
  TokenReader input_;
  BoundedParser parser_;
  std::vector<Diagnostic> errors_;
  TreeBuilder builder_;
};

}  // namespace
}  // namespace syntax

using syntax::Parser;
using syntax::Reader;
using syntax::TreeBuilder;

ast::File parse_file(SharedSource source) {
  try {
    std::vector<ast::Statement> statements = Reader(*source).statements();
    return {std::move(source), std::move(statements)};
  } catch (const InputError&) {
    refuse_if_misnamed(*source, ".sep");
    throw;
  }
}

ast::File parse_sound_statements(const SharedSource& source, bool* whole) {
  Reader reader(*source);
  ast::File file{source, reader.statements(true)};
  if (whole != nullptr) *whole = !reader.has_errors();
  return file;
}

ast::Query parse_query(const Source& source) {
  return Reader(source).lone<ast::Query>([](Parser& parser, TreeBuilder& builder) {
    auto* node = parser.loneQuery();
    return builder.query(node->name, node->question(), node->engine());
  });
}

ast::EngineCall parse_engine(const Source& source) {
  return Reader(source).lone<ast::EngineCall>([](Parser& parser, TreeBuilder& builder) {
    return builder.engine(parser.loneEngine()->engine());
  });
}

ast::Given parse_given(const Source& source) {
  return Reader(source).lone<ast::Given>([](Parser& parser, TreeBuilder& builder) {
    return builder.given(parser.loneGiven()->given());
  });
}

ast::Expr parse_expression(const Source& source) {
  return Reader(source).lone<ast::Expr>([](Parser& parser, TreeBuilder& builder) {
    return builder.expression(parser.loneExpression()->expression());
  });
}

}  // namespace sepset
