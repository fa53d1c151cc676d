#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/diagnostics/diagnostic.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset {

// A statement that makes exact inference slow or impossible.
struct CostlyTerm {
  std::string_view cause;          // "table", "sum", "pairs" or "shared"
  Diagnostic diagnostic;           // a warning, whose hint is the rewrite
  std::size_t variables = 0;       // that it ties together
  std::vector<std::string> names;  // of the first few of them
  double states = 0;               // that they have together; may be infinite
};

// A refusal that has a place.
class PlacedNoAnswer : public NoAnswer {
 public:
  PlacedNoAnswer(Reason reason, Diagnostic diagnostic)
      : NoAnswer(reason, diagnostic.message), diagnostic_(std::move(diagnostic)) {}

  [[nodiscard]] const Diagnostic& diagnostic() const { return diagnostic_; }

 private:
  Diagnostic diagnostic_;
};

// A refusal that one statement is to blame for.
class TooCostly : public PlacedNoAnswer {
 public:
  TooCostly(const NoAnswer& refusal, const CostlyTerm& term)
      : PlacedNoAnswer(refusal.reason(), {.location = term.diagnostic.location,
                                          .message = refusal.what(),
                                          .notes = {term.diagnostic.message},
                                          .hint = term.diagnostic.hint}) {}
};

}  // namespace sepset
