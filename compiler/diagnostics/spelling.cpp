#include <algorithm>
#include <numeric>

#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/diagnostics/spelling_index.hpp"
#include "compiler/diagnostics/utf8.hpp"

namespace sepset {
namespace {

constexpr std::size_t kLongestWord = 64;

std::size_t most_edits(std::size_t length) { return (length + 1) / 3; }

// Optimal string alignment: insertions, deletions, substitutions and swaps of neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> older(b.size() + 1);
  std::vector<std::size_t> previous(b.size() + 1);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t substitution = previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, substitution});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string spelling_hint(std::string_view word, std::span<const std::string> candidates) {
  if (word.size() > kLongestWord) return {};
  const std::string folded = lower_case(word);
  std::size_t too_far = most_edits(word.size()) + 1;
  const std::string* best = nullptr;
  for (const std::string& candidate : candidates) {
    const auto [shorter, longer] = std::minmax({word.size(), candidate.size()});
    if (longer - shorter >= too_far || candidate == word) continue;
    const std::size_t distance = edit_distance(folded, lower_case(candidate));
    if (distance < too_far) {
      too_far = distance;
      best = &candidate;
    }
  }
  return best == nullptr ? std::string() : "did you mean '" + *best + "'?";
}

SpellingIndex::Letters SpellingIndex::letters_of(std::string_view text) {
  Letters letters{};
  // In lower case, digits and letters each have a count of their own.
  for (const char c : lower_case(text.substr(0, 2 * kLongestWord))) {
    const auto byte = static_cast<unsigned char>(c);
    ++letters[(byte < 'a' ? byte + 16U : byte) % letters.size()];
  }
  return letters;
}

void SpellingIndex::add(std::string_view name, std::size_t id) {
  const auto [group, fresh] = groups_.try_emplace(letters_of(name), letters_.size());
  if (fresh) {
    letters_.push_back(group->first);
    ids_.emplace_back();
  }
  ids_[group->second].push_back(id);
}

void SpellingIndex::find_near(std::string_view word, std::set<std::size_t>& ids) {
  const Letters own = letters_of(word);
  const auto [known, fresh] = near_.try_emplace(own);
  const int length = std::accumulate(own.begin(), own.end(), 0);
  const auto most = static_cast<int>(most_edits(static_cast<std::size_t>(length)));
  for (std::size_t group = 0; fresh && group < letters_.size(); ++group) {
    const Letters& other = letters_[group];
    int apart = 0;
    for (std::size_t k = 0; k < own.size(); ++k) apart += std::abs(own[k] - other[k]);
    if (apart > 2 * most) continue;
    const int longer = std::abs(std::accumulate(other.begin(), other.end(), 0) - length);
    if (apart + longer <= 2 * most) known->second.push_back(group);
  }
  for (const std::size_t group : known->second) ids.insert(ids_[group].begin(), ids_[group].end());
}

}  // namespace sepset
