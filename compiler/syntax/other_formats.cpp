#include "compiler/syntax/other_formats.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/diagnostics/utf8.hpp"

namespace sepset {
namespace {

struct Format {
  std::string_view name;
  std::string_view extension;
};

// The first lines that are not comments, in lower case and without white space.
std::vector<std::string> squeezed_lines(std::string_view text) {
  constexpr std::size_t kBytes = 1U << 16;
  std::vector<std::string> lines;
  for (text = text.substr(0, kBytes); !text.empty();) {
    const std::string_view whole = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(whole.size() + (text.substr(whole.size()).starts_with("\r\n") ? 1 : 0));
    text.remove_prefix(text.empty() ? 0 : 1);
    std::string line = lower_case(whole);
    if (line == "c" || line.starts_with("c ") || trimmed(line).starts_with('#')) continue;
    std::erase_if(line, [](char c) { return kWhiteSpace.find(c) != std::string_view::npos; });
    if (!line.empty() || !lines.empty()) lines.push_back(std::move(line));
  }
  return lines;
}

bool is_count(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

std::optional<Format> recognize(std::string_view text) {
  const std::vector<std::string> lines = squeezed_lines(text);
  if (lines.empty()) return std::nullopt;
  const auto has = [&](std::string_view part) {
    return std::ranges::any_of(lines, [&](auto& line) { return line.find(part) != line.npos; });
  };
  const auto starts = [&](std::string_view word) {
    return std::ranges::any_of(lines, [&](auto& line) { return line.starts_with(word); });
  };
  if (lines[0].starts_with('<')) {
    if (has("<smile")) return Format{"XDSL", ".xdsl"};
    if (has("<bif")) return Format{"XMLBIF", ".xmlbif"};
    return std::nullopt;
  }
  for (const std::string_view type : {"markov", "bayes"}) {
    if (!lines[0].starts_with(type)) continue;
    const std::string after = lines[0].substr(type.size()) + (lines.size() > 1 ? lines[1] : "");
    if (is_count(after.substr(0, 1))) return Format{"the UAI format", ".uai"};
  }
  if (lines.size() > 4 && is_count(lines[0]) && lines[1].empty() && is_count(lines[2])) {
    return Format{"libDAI's format", ".fg"};
  }
  if (starts("dag{")) return Format{"dagitty's language", ".dagitty"};
  if (has("typediscrete[") && has("variable")) return Format{"BIF", ".bif"};
  const bool lists_states = starts("states=(") || has("{states=(") || has(";states=(");
  if (lists_states && (starts("node") || starts("discretenode"))) {
    return Format{"Hugin's format", ".net"};
  }
  const auto declares = [](const std::string& line) {
    return line.starts_with("var") && !line.starts_with("variable") &&
           line.find(':') != std::string::npos;
  };
  if (std::ranges::none_of(lines, declares)) return std::nullopt;
  return Format{"Sepset's own language", ".sep"};
}

}  // namespace

void refuse_if_misnamed(const Source& file, std::string_view tried) {
  const std::optional<Format> format = recognize(file.text);
  if (!format || format->extension == tried) return;
  throw InputError(error_at(
      Location{file.name},
      fmt::format("this file seems to be in {}, but its extension says otherwise", format->name),
      fmt::format("rename it to end in {}", format->extension)));
}

}  // namespace sepset
