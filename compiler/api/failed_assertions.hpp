#pragma once

#include <string>
#include <vector>

#include "compiler/api/program.hpp"
#include "runtime/support/units.hpp"

namespace sepset {

// Explains the first few, and counts the rest.
class FailedAssertions {
 public:
  template <class Explain>
  void add(Explain explain) {
    if (++count_ <= kMostExplained) failures_.push_back(explain());
  }

  void throw_if_any() {
    if (count_ > kMostExplained) {
      failures_.back().notes.push_back(format_count(static_cast<double>(count_)) +
                                       " assertions fail in all; the others are not shown");
    }
    if (count_ > 0) throw AssertionError(std::move(failures_));
  }

 private:
  static constexpr std::size_t kMostExplained = 50;

  std::vector<Diagnostic> failures_;
  std::size_t count_ = 0;
};

}  // namespace sepset
