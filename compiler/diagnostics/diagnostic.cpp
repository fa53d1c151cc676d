#include "compiler/diagnostics/diagnostic.hpp"

#include <algorithm>
#include <tuple>

#include "compiler/diagnostics/utf8.hpp"

namespace sepset {

Location locate(Span span) {
  if (span.source == nullptr) return {};
  const std::string_view text = span.source->text;
  const std::size_t begin = std::min<std::size_t>(span.begin, text.size());
  const std::string_view before = text.substr(0, begin);
  const std::size_t start = before.rfind('\n') + 1;  // npos + 1 is 0
  const std::size_t stop = std::min(text.find_first_of("\r\n", begin), text.size());
  const std::size_t end = std::clamp<std::size_t>(span.end, begin, stop);
  return {.file = span.source->name,
          .line = 1 + static_cast<std::size_t>(std::count(before.begin(), before.end(), '\n')),
          .column = 1 + count_characters(before.substr(start)),
          .length = count_characters(text.substr(begin, end - begin)),
          .line_text = std::string(text.substr(start, stop - start))};
}

std::string line_of(Span span, Span from) {
  const Location place = locate(span);
  const bool elsewhere = span.source != nullptr && span.source != from.source;
  return "line " + std::to_string(place.line) + (elsewhere ? " of " + place.file : "");
}

Diagnostic error_at(Location location, std::string message, std::string hint) {
  return {.location = std::move(location), .message = std::move(message), .hint = std::move(hint)};
}

Diagnostic error_at(Span span, std::string message, std::string hint) {
  return error_at(locate(span), std::move(message), std::move(hint));
}

Diagnostic warning_at(Location location, std::string message, std::string hint) {
  Diagnostic warning = error_at(std::move(location), std::move(message), std::move(hint));
  warning.severity = Diagnostic::Severity::warning;
  return warning;
}

Diagnostic warning_at(Span span, std::string message, std::string hint) {
  return warning_at(locate(span), std::move(message), std::move(hint));
}

InputError::InputError(std::vector<Diagnostic> errors) : errors_(std::move(errors)) {
  std::stable_sort(errors_.begin(), errors_.end(), [](const Diagnostic& a, const Diagnostic& b) {
    return std::tie(a.location.file, a.location.line, a.location.column) <
           std::tie(b.location.file, b.location.line, b.location.column);
  });
  for (const Diagnostic& error : errors_) text_ += render(error);
}

InputError::InputError(Diagnostic error) : InputError(std::vector<Diagnostic>{std::move(error)}) {}

InputError::InputError(std::string message, std::string hint)
    : InputError(error_at(Location{}, std::move(message), std::move(hint))) {}

}  // namespace sepset
