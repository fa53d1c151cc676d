#include "compiler/syntax/lines.hpp"

#include <algorithm>

namespace sepset::syntax {
namespace {

using enum Kind;

// For each opening bracket, whether its closing one is on another line.
std::vector<bool> find_tall_brackets(const std::vector<Token>& tokens) {
  std::vector<bool> tall(tokens.size());
  std::vector<std::size_t> open;
  std::size_t last_newline = 0;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    if (tokens[at].is(Newline)) last_newline = at;
    if (tokens[at].opens()) open.push_back(at);
    if (!tokens[at].closes()) continue;
    tall[open.back()] = last_newline > open.back();
    open.pop_back();
  }
  return tall;
}

class LineBreaker {
 public:
  explicit LineBreaker(const Tokens& tokens) : tokens_(tokens) {
    for (const Token& token : filter(tokens.items)) {
      if (token.is(End)) statement_ends_.push_back(token.begin);
    }
  }

  std::vector<Line> run() && {
    const std::vector<bool> tall = find_tall_brackets(tokens_.items);
    for (std::size_t at = 0; at + 1 < tokens_.items.size(); ++at) {
      const Token& token = tokens_.items[at];
      if (token.is(Newline)) {
        ++newlines_;
      } else if (token.is(Comment)) {
        add_comment(tokens_.span(token).text());
      } else if (token.is(Semicolon)) {
        semicolon_ = token;
      } else {
        add_word(token, tall[at]);
      }
    }
    return std::move(lines_);
  }

 private:
  struct Bracket {
    bool is_block = false;
    bool is_tall = false;
    Kind statement = End;  // the first token of the latest one directly inside
  };

  [[nodiscard]] bool after_block_opens() const {
    return last_.is_block_brace && last_.token.opens();
  }

  [[nodiscard]] bool between_statements() const {
    return last_.token.is(End) || after_block_opens() ||
           std::binary_search(statement_ends_.begin(), statement_ends_.end(), last_.token.end);
  }

  void start_line(bool may_follow_gap) {
    const bool first = lines_.empty() || (last_.token.opens() && !lines_.back().words.empty());
    lines_.push_back({.after_gap = may_follow_gap && newlines_ > 1 && !first,
                      .continues = !between_statements()});
  }

  void add_comment(std::string_view text) {
    if (newlines_ > 0 || lines_.empty()) start_line(true);
    lines_.back().comment = text.substr(0, text.find_last_not_of(" \t") + 1);
    newlines_ = 0;
  }

  [[nodiscard]] bool needs_space(const Word& word) const {
    const Token& left = last_.token;
    const Token& right = word.token;
    if (left.opens()) return last_.is_block_brace && !right.closes();
    if (right.closes()) return word.is_block_brace;
    if (last_is_sign_) return right.is(Minus, Dashes);  // `- -x` is not `--x`.
    if (right.is(Colon)) return Token{open_.back().statement}.is(Var, Param, Const);
    if (right.is(Comma, Dot, Caret, Through, Until) || left.is(Dot, Caret, Through, Until)) {
      return false;
    }
    if (right.is(LeftParen)) return !left.is(Name, Table);
    return !(right.is(LeftBracket) && left.ends_operand());
  }

  void add_word(const Token& token, bool tall) {
    const bool opens_block = token.is(LeftBrace) && last_.token.ends_operand();
    Word word{token, false, opens_block || (token.closes() && open_.back().is_block)};
    const bool boundary = between_statements();
    if (boundary) open_.back().statement = token.kind;
    word.space_before = needs_space(word);

    // A block on one line keeps its `;`. Any other has a line for each statement and brace.
    const bool joins = opens_block && lines_.back().comment.empty();
    if ((newlines_ > 0 && !joins) || (boundary && open_.back().is_tall)) {
      start_line(!token.closes());
      word.space_before = false;
    } else if (boundary && !after_block_opens() && !token.closes()) {
      lines_.back().words.push_back({semicolon_});
    }
    lines_.back().words.push_back(word);

    if (token.opens()) open_.push_back({opens_block, tall});
    if (token.closes()) open_.pop_back();
    last_is_sign_ = token.is(Plus, Minus, Dashes) && (boundary || !last_.token.ends_operand());
    last_ = word;
    newlines_ = 0;
  }

  const Tokens& tokens_;
  std::vector<std::uint32_t> statement_ends_;  // offsets, in order
  std::vector<Line> lines_;
  std::vector<Bracket> open_{{true, true}};  // the file, and then the open brackets
  Word last_{{End}};
  bool last_is_sign_ = false;
  Token semicolon_;
  std::size_t newlines_ = 0;  // since the last word or comment
};

}  // namespace

std::vector<Line> break_into_lines(const Tokens& tokens) { return LineBreaker(tokens).run(); }

}  // namespace sepset::syntax
