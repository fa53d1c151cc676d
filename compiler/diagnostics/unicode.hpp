#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace sepset::unicode {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

struct Character {
  char32_t code = 0;
  std::size_t bytes = 1;
  bool valid = false;
};

// The first character of UTF-8 text that is not empty.
Character first_character(std::string_view text);
std::string encode(char32_t code);
// The offset of the first byte that is not UTF-8, or npos.
std::size_t find_invalid(std::string_view text);

// With U+FFFD for each byte that is not UTF-8, and for the two characters above it that XML
// forbids.
std::string fit_for_xml(std::string_view text);

bool is_letter(char32_t code);
// A letter, mark or digit of any script.
bool is_alphanumeric(char32_t code);
// A control, a format character or a space.
bool is_invisible(char32_t code);
// Columns on a terminal.
std::size_t width(std::string_view text);
// With each accent joined to its letter where Unicode has such a character (NFC).
std::string compose(std::string_view text);
// With plain letters and digits for full-width ones, ligatures and the like (NFKC).
std::string plain_forms(std::string_view text);
// Equal for texts that differ only in letter case, or in how their accents are composed.
std::string fold_case(std::string_view text);

}  // namespace sepset::unicode
