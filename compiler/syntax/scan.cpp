#include <fmt/core.h>

#include <charconv>
#include <optional>

#include "SepsetLexer.h"
#include "compiler/data/files.hpp"
#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/diagnostics/unicode.hpp"
#include "compiler/limits.hpp"
#include "compiler/syntax/token.hpp"
#include "runtime/support/units.hpp"

namespace sepset::syntax {
namespace {

// UTF-8 text as ASCII of the same length, so that the lexer's positions are byte offsets.
class AsciiStream final : public antlr4::CharStream {
 public:
  explicit AsciiStream(std::string_view text) : ascii_(text) {
    constexpr char kLetter = 'Z';  // in no keyword or number
    constexpr char kOther = '$';   // in no token
    for (std::size_t at = 0; at < text.size();) {
      if (static_cast<unsigned char>(text[at]) < 0x80) {
        ++at;
        continue;
      }
      const auto next = unicode::first_character(text.substr(at));
      std::fill_n(&ascii_[at], next.bytes, unicode::is_alphanumeric(next.code) ? kLetter : kOther);
      at += next.bytes;
    }
    if (text.starts_with(unicode::kByteOrderMark)) at_ = unicode::kByteOrderMark.size();
  }

  void consume() override { ++at_; }
  std::size_t LA(ssize_t offset) override {
    const std::size_t at = at_ + (offset > 0 ? offset - 1 : offset);
    return at < ascii_.size() ? static_cast<unsigned char>(ascii_[at]) : EOF;
  }
  ssize_t mark() override { return -1; }
  void release(ssize_t /*marker*/) override {}
  std::size_t index() override { return at_; }
  void seek(std::size_t index) override { at_ = index; }
  std::size_t size() override { return ascii_.size(); }
  std::string getSourceName() const override { return {}; }
  std::string getText(const antlr4::misc::Interval& range) override {
    return ascii_.substr(range.a, range.length());
  }
  std::string toString() const override { return ascii_; }

 private:
  std::string ascii_;
  std::size_t at_ = 0;
};

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Reads `1, -2.5]` from `at` and moves past it. Tables are mostly such lists, and this is many
// times faster than a token for each number. Anything else is left to the lexer.
std::optional<std::vector<double>> scan_numbers(const std::string& text, std::uint32_t& at) {
  std::vector<double> values;
  const char* next = text.c_str() + at;  // The terminating NUL stops every loop.
  const auto skip_space = [&] {
    while (*next == ' ' || *next == '\n' || *next == '\r' || *next == '\t') ++next;
  };
  for (skip_space(); *next != ']' || values.empty(); skip_space()) {
    const char* digits = next + (*next == '-' ? 1 : 0);
    if (!is_digit(*digits)) return std::nullopt;
    while (is_digit(*digits)) ++digits;
    if (digits[0] == '.' && !is_digit(digits[1])) return std::nullopt;
    const auto [end, fault] =
        std::from_chars(next, text.data() + text.size(), values.emplace_back());
    if (fault != std::errc()) return std::nullopt;
    next = end;
    skip_space();
    if (*next == ',') {
      ++next;
    } else if (*next != ']') {
      return std::nullopt;
    }
  }
  at = next + 1 - text.c_str();
  return values;
}

// `param` and `import` are not reserved. Each is a keyword only at the start of a statement, and
// before a token that could not follow a name.
bool follows_word(const Tokens& tokens, std::string_view word) {
  const std::vector<Token>& items = tokens.items;
  return !items.empty() && tokens.span(items.back()).text() == word &&
         (items.size() == 1 ||
          items[items.size() - 2].is(Kind::Newline, Kind::Semicolon, Kind::LeftBrace));
}

}  // namespace

Tokens scan(const Source& source, NumberLists number_lists) {
  if (source.text.size() > limits::kSourceBytes) {
    throw InputError(
        error_at(Location{source.name},
                 fmt::format("a model's text is limited to {}", format_bytes(limits::kSourceBytes)),
                 "keep large tables in data files, and read them with 'array'"));
  }
  require_utf8(source.text, source.name);

  const std::scoped_lock turn(antlr_guard);
  AsciiStream stream(source.text);
  sepset_grammar::SepsetLexer lexer(&stream);
  lexer.removeErrorListeners();  // Every character is in some token.
  Tokens tokens{&source};
  Token previous;
  for (auto next = lexer.nextToken(); next->getType() != antlr4::Token::EOF;
       next = lexer.nextToken()) {
    Token token{static_cast<Kind>(next->getType()),
                static_cast<std::uint32_t>(next->getStartIndex()),
                static_cast<std::uint32_t>(next->getStopIndex() + 1)};
    if (token.is(Kind::Stray)) {
      token.end = token.begin +
                  unicode::first_character(std::string_view(source.text).substr(token.begin)).bytes;
    } else if (token.is_keyword() && previous.is(Kind::Dot)) {
      token.kind = Kind::Name;
    } else if (token.is(Kind::LeftBracket) && !previous.ends_operand() &&
               number_lists == NumberLists::as_one_token) {
      if (auto values = scan_numbers(source.text, token.end)) {
        token.kind = Kind::NumberList;
        token.link = tokens.number_lists.size();
        tokens.number_lists.push_back(std::move(*values));
      }
    }
    if (follows_word(tokens, "param") &&
        (token.is(Kind::Name, Kind::Table) || token.is_statement_keyword())) {
      tokens.items.back().kind = Kind::Param;
    } else if (token.is(Kind::String, Kind::Unterminated, Kind::Name) &&
               follows_word(tokens, "import")) {
      tokens.items.back().kind = Kind::Import;
    }
    stream.seek(token.end);
    tokens.items.push_back(token);
    if (!token.is(Kind::Newline, Kind::Comment)) previous = token;
  }
  tokens.items.push_back({Kind::EndOfFile, previous.end, previous.end});
  return tokens;
}

}  // namespace sepset::syntax
