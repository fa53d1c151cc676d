#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include "SepsetTokenKind.h"
#include "compiler/diagnostics/source.hpp"

namespace sepset::syntax {

using Kind = sepset_grammar::TokenKind;

struct Token {
  static constexpr std::uint32_t kNoLink = UINT32_MAX;

  Kind kind = Kind::EndOfFile;
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  // Once filtered, a closing bracket or an Unclosed has the offset of the bracket that it closes.
  // A NumberList has its position in Tokens::number_lists.
  std::uint32_t link = kNoLink;

  template <class... Kinds>
  [[nodiscard]] bool is(Kinds... kinds) const {
    return ((kind == kinds) || ...);
  }
  [[nodiscard]] bool opens() const {
    return is(Kind::LeftParen, Kind::LeftBracket, Kind::LeftBrace);
  }
  [[nodiscard]] bool closes() const {
    return is(Kind::RightParen, Kind::RightBracket, Kind::RightBrace, Kind::Unclosed);
  }
  [[nodiscard]] bool ends_operand() const {
    return closes() || is(Kind::Name, Kind::Number, Kind::NumberList, Kind::String, Kind::True,
                          Kind::False, Kind::Wildcard);
  }
  [[nodiscard]] bool is_mistake() const {
    return is(Kind::Unterminated, Kind::ForeignComment, Kind::Stray);
  }
  // The grammar lists these keywords first, and then the others.
  [[nodiscard]] bool is_statement_keyword() const {
    return (kind >= Kind::Var && kind <= Kind::Assert) || is(Kind::Param, Kind::Import);
  }
  [[nodiscard]] bool is_keyword() const { return kind >= Kind::Var && kind <= Kind::False; }
};

struct Tokens {
  const Source* source = nullptr;
  std::vector<Token> items;  // the last is EndOfFile
  std::vector<std::vector<double>> number_lists;

  [[nodiscard]] Span span(const Token& token) const { return {source, token.begin, token.end}; }
};

enum class NumberLists : std::uint8_t { as_one_token, as_written };

// All lexers and parsers share ANTLR's caches. Its own locks are taken for every character, so
// threads do better to take turns.
inline std::recursive_mutex antlr_guard;

// Everything but spaces. Throws InputError if the text is too long or not UTF-8.
Tokens scan(const Source& source, NumberLists number_lists);

// What the parser reads; the grammar's opening comment says how it differs. The brackets of the
// result balance, but for closing ones with no link.
std::vector<Token> filter(const std::vector<Token>& scanned);

}  // namespace sepset::syntax
