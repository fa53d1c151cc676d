#include "cli/lsp/places.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "compiler/diagnostics/utf8.hpp"

namespace sepset::cli::lsp {
namespace {

constexpr std::string_view kFileScheme = "file://";

// Of the character that this byte starts.
std::size_t utf16_units(char byte) {
  return !starts_character(byte) ? 0 : static_cast<unsigned char>(byte) >= 0xF0 ? 2 : 1;
}

std::vector<std::size_t> line_starts(std::string_view text) {
  std::vector<std::size_t> starts{0};
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\n' || (text[at] == '\r' && !text.substr(at).starts_with("\r\n")))
      starts.push_back(at + 1);
  }
  return starts;
}

}  // namespace

std::string path_of(std::string_view uri) {
  if (!uri.starts_with(kFileScheme)) return std::filesystem::absolute("untitled.sep").string();
  uri.remove_prefix(std::min(uri.find('/', kFileScheme.size()), uri.size()));
  std::string path;
  for (std::size_t at = 0; at < uri.size(); ++at) {
    unsigned char byte = 0;
    const char* const digits = uri.data() + at + 1;
    const bool escaped = uri[at] == '%' && at + 2 < uri.size() &&
                         std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    path += escaped ? static_cast<char>(byte) : uri[at];
    at += escaped ? 2 : 0;
  }
  return path;
}

std::string uri_of(const std::string& path) {
  std::string uri(kFileScheme);
  for (const unsigned char byte : std::filesystem::absolute(path).lexically_normal().string()) {
    const bool plain =
        std::isalnum(byte) != 0 ||
        std::string_view("/-._~").find(static_cast<char>(byte)) != std::string_view::npos;
    uri += plain ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02X}", byte);
  }
  return uri;
}

std::size_t offset_at(std::string_view text, const Json& position) {
  const std::vector<std::size_t> starts = line_starts(text);
  const auto line = position.at("line").get<std::size_t>();
  if (line >= starts.size()) return text.size();
  std::size_t at = starts[line];
  for (auto left = position.at("character").get<std::size_t>();
       at < text.size() && text[at] != '\n' && text[at] != '\r' && utf16_units(text[at]) <= left;
       ++at)
    left -= utf16_units(text[at]);
  return at;
}

Json Ranges::of(Span span) {
  const std::string_view text = span.source->text;
  std::vector<std::size_t>& starts = starts_[span.source];
  if (starts.empty()) starts = line_starts(text);
  const auto position = [&](std::size_t offset) {
    const auto start = std::ranges::upper_bound(starts, offset) - 1;
    std::size_t units = 0;
    for (const char byte : text.substr(*start, offset - *start)) units += utf16_units(byte);
    return Json{{"line", start - starts.begin()}, {"character", units}};
  };
  return {{"start", position(span.begin)}, {"end", position(span.end)}};
}

}  // namespace sepset::cli::lsp
