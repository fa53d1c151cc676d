#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/syntax/token.hpp"

namespace sepset::syntax {

// Where the parser stopped, in terms free of ANTLR.
struct Failure {
  // The innermost construct that the messages tell apart.
  enum class Within : std::uint8_t {
    other,
    statement_start,
    term,  // after `x`, before `~`, `:=` or an arrow
    variables,
    parameters,
    observation,
    query,
    question,
    binder,
    table_rows,  // at the start of a row, or among its keys
    row_value,
    index,
  };

  std::size_t at = 0;
  std::vector<Kind> expected;
  Within within = Within::other;
  bool too_deep = false;  // nothing is wrong but the nesting

  [[nodiscard]] bool expects(Kind kind) const { return std::ranges::count(expected, kind) > 0; }
};

// What went wrong, in the user's terms, with a hint where it looks like a common slip.
Diagnostic explain(const Tokens& tokens, const Failure& failure);
Diagnostic nested_too_deeply(Span span);

}  // namespace sepset::syntax
