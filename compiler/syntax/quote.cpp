#include "compiler/syntax/quote.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/diagnostics/unicode.hpp"

namespace sepset {
namespace {

constexpr std::array<std::string_view, 25> kKeywords = {
    "var",    "type",   "const",   "data",    "fn",    "plate", "in",     "for", "table",
    "factor", "energy", "require", "observe", "query", "using", "assert", "if",  "then",
    "else",   "and",    "or",      "xor",     "not",   "true",  "false"};

// The letter after a backslash, and what it stands for.
constexpr std::string_view kEscapeLetters = "\\\"`nrt";
constexpr std::string_view kEscapeMeanings = "\\\"`\n\r\t";

bool is_plain_name(std::string_view name) {
  if (name.empty() || name == "_") return false;
  if (std::find(kKeywords.begin(), kKeywords.end(), name) != kKeywords.end()) return false;
  if (name[0] >= '0' && name[0] <= '9') return false;
  while (!name.empty()) {
    const auto next = unicode::first_character(name);
    if (next.code != '_' && !unicode::is_alphanumeric(next.code)) return false;
    name.remove_prefix(next.bytes);
  }
  return true;
}

std::string quote(std::string_view text, char mark) {
  std::string quoted(1, mark);
  while (!text.empty()) {
    const auto next = unicode::first_character(text);
    const std::size_t escape = kEscapeMeanings.find(text[0]);
    const bool other_mark = text[0] != mark && (text[0] == '"' || text[0] == '`');
    if (escape != std::string_view::npos && !other_mark) {
      quoted += {'\\', kEscapeLetters[escape]};
    } else if (!next.valid) {  // Source text is UTF-8, so a stray byte is spelt by its number.
      quoted += fmt::format("\\u{{{:X}}}", static_cast<std::uint8_t>(text[0]));
    } else if (next.code != ' ' && unicode::is_invisible(next.code)) {
      quoted += fmt::format("\\u{{{:X}}}", static_cast<std::uint32_t>(next.code));
    } else {
      quoted += text.substr(0, next.bytes);
    }
    text.remove_prefix(next.bytes);
  }
  return quoted + mark;
}

// Appends the character that a leading \u{HEX} stands for. Returns the escape's length, or 0.
std::size_t append_code_point(std::string_view text, std::string& out) {
  if (!text.starts_with("\\u{")) return 0;
  std::uint32_t code = 0;
  const char* last = text.data() + text.size();
  const auto [end, fault] = std::from_chars(text.data() + 3, last, code, 16);
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (fault != std::errc() || end == last || *end != '}' || code > 0x10FFFF || surrogate) return 0;
  out += unicode::encode(code);
  return end + 1 - text.data();
}

}  // namespace

std::span<const std::string_view> keywords() { return kKeywords; }

std::string quote_name(std::string_view name) {
  return is_plain_name(name) ? std::string(name) : quote(name, '`');
}

std::string quote_string(std::string_view text) { return quote(text, '"'); }

std::string unquote(Span quoted) {
  std::string_view rest = quoted.text().substr(1, quoted.end - quoted.begin - 2);
  std::string text;
  while (!rest.empty()) {
    std::size_t length = 1;
    if (rest[0] != '\\') {
      text += rest[0];
    } else if (const auto escape = kEscapeLetters.find(rest[1]); escape != std::string_view::npos) {
      text += kEscapeMeanings[escape];
      length = 2;
    } else {
      length = append_code_point(rest, text);
    }
    if (length == 0) {
      const auto begin = static_cast<std::uint32_t>(quoted.end - 1 - rest.size());
      const auto bytes = static_cast<std::uint32_t>(unicode::first_character(rest.substr(1)).bytes);
      const Span escape{quoted.source, begin, begin + 1 + bytes};
      throw InputError(error_at(escape, fmt::format("unknown escape '{}'", escape.text()),
                                R"(write '/' between folders, '\\' for a backslash, and )"
                                R"('\u{E9}' for a character by its number)"));
    }
    rest.remove_prefix(length);
  }
  return text;
}

}  // namespace sepset
