#include <fmt/core.h>

#include <charconv>

#include "compiler/limits.hpp"
#include "compiler/syntax/build.hpp"
#include "compiler/syntax/explain.hpp"
#include "compiler/syntax/quote.hpp"

namespace sepset::syntax {
namespace {

using ast::Expr;
using ast::Op;

ast::ExprPtr box(Expr expr) { return std::make_unique<Expr>(std::move(expr)); }

// `10-20` or `2024-05`, which nobody means as a negative state.
bool looks_like_interval(std::string_view text) {
  return text.find_first_not_of("0123456789.-") == std::string_view::npos && text[0] != '-' &&
         text.find('-') != std::string_view::npos && text.find("..") == std::string_view::npos;
}

enum class Level : std::uint8_t {
  disjunction,
  conjunction,
  negation,
  comparison,
  range,
  sum,
  product,
  sign,
  power,
};

Level tighter(Level level) { return static_cast<Level>(static_cast<int>(level) + 1); }

struct Operator {
  Op op;
  Level level;
};

Operator operator_of(Kind kind) {
  // clang-format off
  switch (kind) {
    case Kind::Or:           return {Op::logical_or, Level::disjunction};
    case Kind::Xor:          return {Op::logical_xor, Level::disjunction};
    case Kind::And:          return {Op::logical_and, Level::conjunction};
    case Kind::Not:          return {Op::logical_not, Level::negation};
    case Kind::Equal:        return {Op::equal, Level::comparison};
    case Kind::NotEqual:     return {Op::not_equal, Level::comparison};
    case Kind::Less:         return {Op::less, Level::comparison};
    case Kind::LessEqual:    return {Op::less_equal, Level::comparison};
    case Kind::Greater:      return {Op::greater, Level::comparison};
    case Kind::GreaterEqual: return {Op::greater_equal, Level::comparison};
    case Kind::Through:      return {Op::range_inclusive, Level::range};
    case Kind::Until:        return {Op::range_exclusive, Level::range};
    case Kind::Plus:         return {Op::add, Level::sum};
    case Kind::Star:         return {Op::multiply, Level::product};
    case Kind::Slash:        return {Op::divide, Level::product};
    case Kind::Percent:      return {Op::modulo, Level::product};
    case Kind::Caret:        return {Op::power, Level::power};
    default:                 return {Op::subtract, Level::sum};
  }
  // clang-format on
}

// Whether these are the arguments of a `do(...)` that stands by itself after a bar.
bool is_intervention(Parser::ArgumentsContext* node, const Source& source) {
  auto* call = dynamic_cast<Parser::OperandContext*>(node->parent);
  auto* given =
      call != nullptr ? dynamic_cast<Parser::GivenContext*>(call->parent->parent) : nullptr;
  return given != nullptr && given->start == call->atom && given->stop == call->close &&
         call->atom->getStopIndex() == call->atom->getStartIndex() + 1 &&
         source.text.compare(call->atom->getStartIndex(), 2, "do") == 0;
}

}  // namespace

ast::Op TreeBuilder::binary_operator(antlr4::Token* token) { return operator_of(kind(token)).op; }

// Groups a flat run of operators and operands by precedence.
class TreeBuilder::Grouper {
 public:
  Grouper(TreeBuilder& builder, Parser::ExpressionContext* node) : builder_(builder) {
    for (std::size_t i = 0; i < node->operands.size(); ++i) {
      if (i > 0) add(node->operators[i - 1], false);
      for (antlr4::Token* prefix : node->operands[i]->prefixes) add(prefix, true);
      pieces_.push_back({{}, builder.span(node->operands[i]), node->operands[i]});
    }
  }

  Expr group(Level level) {
    const std::uint32_t begin = pieces_[at_].span.begin;
    if (level == Level::negation || level == Level::sign) return prefixed(level, begin);
    Expr first = level == Level::power ? operand() : group(tighter(level));
    if (!next_is(level)) return first;
    if (level == Level::power) {
      const Nested nested(builder_, pieces_[at_++].span);
      return since(begin, ast::Binary{Op::power, box(std::move(first)), box(group(Level::sign))});
    }
    if (level == Level::comparison || level == Level::range) {
      return pair(level, begin, std::move(first));
    }
    ast::Chain chain;
    chain.operands.push_back(std::move(first));
    while (next_is(level)) {
      chain.ops.push_back(pieces_[at_++].meaning.op);
      chain.operands.push_back(group(tighter(level)));
    }
    return since(begin, std::move(chain));
  }

 private:
  struct Piece {
    Operator meaning;
    Span span;
    Parser::OperandContext* operand = nullptr;
  };

  void add(antlr4::Token* token, bool is_prefix) {
    constexpr Operator kNegate{Op::negate, Level::sign};
    Span where = builder_.span(token);
    const bool negates = is_prefix && kind(token) != Kind::Not;
    pieces_.push_back({negates ? kNegate : operator_of(kind(token)), where});
    ++where.begin;
    if (kind(token) == Kind::Dashes) pieces_.push_back({kNegate, where});
  }

  [[nodiscard]] bool next_is(Level level) const {
    return at_ < pieces_.size() && pieces_[at_].operand == nullptr &&
           pieces_[at_].meaning.level == level;
  }

  template <class Node>
  Expr since(std::uint32_t begin, Node node) const {
    const Span last = pieces_[at_ - 1].span;
    return {std::move(node), {last.source, begin, last.end}};
  }

  Expr prefixed(Level level, std::uint32_t begin) {
    if (!next_is(level)) return group(tighter(level));
    const Piece& prefix = pieces_[at_++];
    const Nested nested(builder_, prefix.span);
    return since(begin, ast::Unary{prefix.meaning.op, box(group(level))});
  }

  Expr pair(Level level, std::uint32_t begin, Expr left) {
    const Op op = pieces_[at_++].meaning.op;
    Expr right = group(tighter(level));
    if (next_is(Level::comparison) && level == Level::comparison) {
      builder_.report(pieces_[at_].span, "comparisons cannot be chained",
                      "join two comparisons with 'and', as in '0 <= i and i < n'");
    } else if (next_is(level)) {
      builder_.report(pieces_[at_].span, "a range has two ends and no step",
                      "for a step, write a list such as '[2 * i for i in 0..5]'");
    }
    while (next_is(level)) {
      ++at_;
      group(tighter(level));
    }
    return since(begin, ast::Binary{op, box(std::move(left)), box(std::move(right))});
  }

  Expr operand() {
    if (pieces_[at_].operand != nullptr) return builder_.operand(pieces_[at_++].operand);
    builder_.report(pieces_[at_].span, "'not' binds more loosely than the operator before it",
                    "put it in parentheses, as in 'a == (not b)'");
    return group(Level::negation);
  }

  TreeBuilder& builder_;
  std::vector<Piece> pieces_;
  std::size_t at_ = 0;
};

TreeBuilder::Nested::Nested(TreeBuilder& builder, Span span, std::size_t levels)
    : depth_(builder.depth_), levels_(levels) {
  if (depth_ + levels > limits::kNesting) throw InputError(nested_too_deeply(span));
  depth_ += levels;
}

void TreeBuilder::report(Span where, std::string message, std::string hint) {
  if (errors_.size() >= kMostErrors) return;
  errors_.push_back(error_at(where, std::move(message), std::move(hint)));
}

Expr TreeBuilder::expression(Parser::ExpressionContext* node) {
  const Nested nested(*this, span(node->start));
  if (node->condition != nullptr) {
    return {ast::If{box(expression(node->condition)), box(expression(node->consequent)),
                    box(expression(node->alternative))},
            span(node)};
  }
  if (node->operators.empty() && node->operands[0]->prefixes.empty()) {
    return operand(node->operands[0]);
  }
  return Grouper(*this, node).group(Level::disjunction);
}

Expr TreeBuilder::reference(Parser::ReferenceContext* node) {
  const Nested nested(*this, span(node->name), node->suffixes.size());
  return with_suffixes(literal(node->name), span(node).begin, node->suffixes);
}

Expr TreeBuilder::operand(Parser::OperandContext* node) {
  const Nested nested(*this, span(node->atom), node->suffixes.size());
  return with_suffixes(atom(node), span(node->atom).begin, node->suffixes);
}

Expr TreeBuilder::with_suffixes(Expr base, std::uint32_t begin,
                                const std::vector<Parser::SuffixContext*>& suffixes) {
  for (auto* suffix : suffixes) {
    const Span whole{tokens_.source, begin, span(suffix).end};
    if (suffix->field == nullptr) {
      base = {ast::Index{box(std::move(base)), each(suffix->indices, &TreeBuilder::expression)},
              whole};
      continue;
    }
    if (std::holds_alternative<ast::Number>(base.node)) {
      const std::string after = name(suffix->field).text;
      const bool is_exponent = after.size() > 1 && (after[0] == 'e' || after[0] == 'E') &&
                               after.find_first_not_of("0123456789", 1) == std::string::npos;
      report(whole, "a number needs digits on both sides of its point",
             is_exponent ? fmt::format("write '{}.0{}'", base.span.text(), after)
                         : fmt::format("put a 0 after the point, as in '{}.0'", base.span.text()));
    }
    base = {ast::Field{box(std::move(base)), name(suffix->field)}, whole};
  }
  return base;
}

Expr TreeBuilder::atom(Parser::OperandContext* node) {
  if (node->inner != nullptr) {
    Expr inner = expression(node->inner);
    // Round a name they say that it is no state, so its span keeps them.
    if (std::holds_alternative<ast::Identifier>(inner.node))
      inner.span = span(node->atom, node->end);
    return inner;
  }
  if (node->close == nullptr) return literal(node->atom);
  const Span whole = span(node->atom, node->close);
  switch (kind(node->atom)) {
    case Kind::Name:
      return {ast::Call{name(node->atom), arguments(node->arguments())}, whole};
    case Kind::LeftBrace:
      return braces(node, whole);
    case Kind::Table:
      return {table(node), whole};
    default:
      if (auto* head = node->clauses()) {
        return {ast::Comprehension{box(expression(node->items[0])), clauses(head)}, whole};
      }
      return {ast::List{each(node->items, &TreeBuilder::expression)}, whole};
  }
}

Expr TreeBuilder::literal(antlr4::Token* token) {
  const Span where = span(token);
  switch (kind(token)) {
    case Kind::Name:
      return {ast::Identifier{name(token).text}, where};
    case Kind::String:
      return {ast::String{unquoted(where)}, where};
    case Kind::Wildcard:
      return {ast::Wildcard{}, where};
    case Kind::NumberList: {
      auto& values = tokens_.number_lists[tokens_.items[token->getTokenIndex()].link];
      return {ast::NumberList{std::move(values)}, where};
    }
    case Kind::Number: {
      const std::string_view text = where.text();
      double value = 0;
      if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) {
        report(where, "this number is out of range",
               "numbers run from about 5e-324 to 1.8e308; 'energy' takes a weight as its -log");
      }
      return {ast::Number{value}, where};
    }
    default:
      return {ast::Boolean{kind(token) == Kind::True}, where};
  }
}

Expr TreeBuilder::braces(Parser::OperandContext* node, Span whole) {
  const auto entries = node->entry();
  const bool is_map = !entries.empty() && entries[0]->value != nullptr;
  ast::Map map;
  for (auto* entry : entries) {
    if (is_map != (entry->value != nullptr)) {
      report(span(entry),
             is_map ? "this entry has no value, but the first has one"
                    : "this entry has a value, but the first has none",
             "a domain is written '{a, b}', and a map '{a: 1, b: 2}'");
      break;
    }
    if (const Span key = span(entry->head); looks_like_interval(key.text())) {
      report(key, fmt::format("'{}' could be the name of a state, or a subtraction", key.text()),
             fmt::format("write \"{}\" for the name, or put spaces round the '-'", key.text()));
    }
    map.keys.push_back(expression(entry->head));
    if (is_map) map.values.push_back(expression(entry->value));
  }
  if (is_map) return {std::move(map), whole};
  return {ast::Set{std::move(map.keys)}, whole};
}

ast::Table TreeBuilder::table(Parser::OperandContext* node) {
  ast::Table built{each(node->items, &TreeBuilder::expression)};
  for (auto* row : node->row()) {
    std::vector<Expr> keys;
    keys.reserve(row->keys.size());
    for (auto* key : row->keys) {
      keys.push_back(literal(key->stop));
      if (kind(key->start) == Kind::Minus) {
        keys.back() = {ast::Unary{Op::negate, box(std::move(keys.back()))}, span(key)};
      }
    }
    built.rows.push_back(
        {std::move(keys), box(expression(row->value)), span(row->start, row->value->stop)});
  }
  return built;
}

std::vector<ast::Argument> TreeBuilder::arguments(Parser::ArgumentsContext* node) {
  std::vector<ast::Argument> built;
  if (node == nullptr) return built;
  auto* generator = node->clauses();
  for (auto* argument : node->argument()) {
    antlr4::Token* first = argument->start;
    if (argument->value == nullptr) {
      built.push_back({std::nullopt, box(expression(argument->head))});
    } else if (first == argument->head->stop && kind(first) == Kind::Name && generator == nullptr) {
      built.push_back({name(first), box(expression(argument->value))});
    } else if (generator == nullptr && is_intervention(node, *tokens_.source)) {
      built.push_back(
          {std::nullopt, box(expression(argument->value)), box(expression(argument->head))});
    } else {
      report(span(argument->sign), "'=' does not compare", "write '==' to test for equality");
      return built;
    }
  }
  if (generator != nullptr) {
    built[0].value =
        box({ast::Comprehension{std::move(built[0].value), clauses(generator)}, span(node)});
  }
  return built;
}

ast::Clauses TreeBuilder::clauses(Parser::ClausesContext* node) {
  ast::Clauses built;
  const auto binders = node->binder();
  const Nested nested(*this, span(node->start), binders.size());  // Each is a loop in the last.
  for (auto* binder : binders) {
    built.binders.push_back(
        {each(binder->names, &TreeBuilder::name), box(expression(binder->expression()))});
  }
  if (auto* filter = node->expression()) built.filter = box(expression(filter));
  return built;
}

ast::Name TreeBuilder::name(antlr4::Token* token) {
  const Span where = span(token);
  return {where.text().starts_with('`') ? unquoted(where) : std::string(where.text()), where};
}

std::string TreeBuilder::unquoted(Span quoted) {
  if (errors_.size() >= kMostErrors) return {};
  try {
    return unquote(quoted);
  } catch (const InputError& error) {
    errors_.push_back(error.errors().front());
    return {};
  }
}

}  // namespace sepset::syntax
