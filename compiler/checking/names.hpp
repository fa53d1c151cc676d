#pragma once

#include <string_view>
#include <unordered_set>
#include <vector>

#include "compiler/checking/session.hpp"

// Evaluation skips what it does not need: a branch not taken, an empty plate, a function that is
// never called. These checks read the whole text, so that a misspelling there is found too.
namespace sepset::semantics {

struct LooseNames {
  struct Use {
    std::string_view name;
    Span span;
    std::vector<std::string_view> locals;
  };

  std::vector<Use> uses;                      // of names that are not declared
  std::unordered_set<std::string_view> keys;  // of the domains and maps that are written out
  std::unordered_set<std::string_view> read;  // names that are used for more than their size
};

// Reports wrong calls, repeated local names and recursion; a recursive function is marked failed.
LooseNames check_names(Session& session, Environment& environment);

// Reports the names that are no state of any domain either. The declarations must be resolved.
// In a `partial` check, those that failed were only left out.
void check_loose_names(Session& session, const Environment& environment, const LooseNames& names,
                       bool partial = false);

void warn_of_unread_data(const Environment& environment, const LooseNames& names,
                         Warnings& warnings);

}  // namespace sepset::semantics
