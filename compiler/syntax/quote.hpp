#pragma once

#include <span>
#include <string>
#include <string_view>

#include "compiler/diagnostics/source.hpp"

// Strings and names in backticks share their escapes: \\ \" \` \n \r \t and \u{1F600}.
namespace sepset {

// The reserved words.
std::span<const std::string_view> keywords();

// Source text that reads back as this name: as it is, or in backticks.
std::string quote_name(std::string_view name);
// Source text that reads back as this string.
std::string quote_string(std::string_view text);
// What a string or a name in backticks stands for. Throws InputError at a wrong escape.
std::string unquote(Span quoted);

}  // namespace sepset
