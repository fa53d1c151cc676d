#pragma once

#include <cstddef>
#include <exception>
#include <span>
#include <string>
#include <vector>

#include "compiler/diagnostics/source.hpp"

namespace sepset {

// A place that needs no source to print. Any field may be missing: empty, or 0.
struct Location {
  std::string file;
  std::size_t line = 0;
  std::size_t column = 0;  // in characters, from 1
  std::size_t length = 0;  // characters to underline
  std::string line_text;
};

// Costs a scan of the source: call it when there is something to report.
Location locate(Span span);
// "line 3", in a message about the same source as `from`; else "line 3 of base.sep".
std::string line_of(Span span, Span from = {});

struct Diagnostic {
  enum class Severity : std::uint8_t { warning, error };

  Severity severity = Severity::error;
  Location location;
  std::string message;             // lower case, no full stop; names go in 'quotes'
  std::vector<std::string> notes;  // "with i = 4, j = 0"
  std::string hint;                // "did you mean 'sprinkler'?"
};

Diagnostic error_at(Span span, std::string message, std::string hint = {});
Diagnostic error_at(Location location, std::string message, std::string hint = {});
Diagnostic warning_at(Span span, std::string message, std::string hint = {});
Diagnostic warning_at(Location location, std::string message, std::string hint = {});

// "FILE:LINE:COLUMN: error: ...", the line with a caret, the notes and the hint.
std::string render(const Diagnostic& diagnostic);

// A wrong model, data file or request. It carries every error found, in source order.
class InputError : public std::exception {
 public:
  explicit InputError(std::vector<Diagnostic> errors);
  explicit InputError(Diagnostic error);
  explicit InputError(std::string message, std::string hint = {});

  [[nodiscard]] const std::vector<Diagnostic>& errors() const { return errors_; }
  // All of them, rendered.
  [[nodiscard]] const char* what() const noexcept override { return text_.c_str(); }

 private:
  std::vector<Diagnostic> errors_;
  std::string text_;
};

// Errors are thrown; warnings are appended to one of these.
using Warnings = std::vector<Diagnostic>;

// "did you mean 'x'?" for the candidate nearest to `word`, or nothing if none is near.
std::string spelling_hint(std::string_view word, std::span<const std::string> candidates);

}  // namespace sepset
