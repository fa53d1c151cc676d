#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string_view>
#include <vector>

namespace sepset {

// Narrows many names down to those that spelling_hint may find near a word. An edit changes at most
// one letter on each side, so names are compared by their letters first, in any order.
class SpellingIndex {
 public:
  // All names come before the first search.
  void add(std::string_view name, std::size_t id);
  // Adds their ids, and those of names that equal the word.
  void find_near(std::string_view word, std::set<std::size_t>& ids);

 private:
  using Letters = std::array<std::uint8_t, 64>;  // how often each occurs; some share a count

  static Letters letters_of(std::string_view text);

  std::map<Letters, std::size_t> groups_;
  std::vector<Letters> letters_;                      // by group
  std::vector<std::vector<std::size_t>> ids_;         // likewise
  std::map<Letters, std::vector<std::size_t>> near_;  // the groups, for the words so far
};

}  // namespace sepset
