#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace sepset {

// Replacements in a text. They may come in any order, and must not overlap.
class SourceEdits {
 public:
  void replace(std::size_t begin, std::size_t end, std::string text) {
    edits_.push_back({begin, end, std::move(text)});
  }

  [[nodiscard]] std::string apply(std::string_view source) {
    std::ranges::stable_sort(edits_, {}, &Edit::begin);
    std::string result;
    std::size_t done = 0;
    for (const Edit& edit : edits_) {
      result.append(source.substr(done, edit.begin - done)).append(edit.text);
      done = edit.end;
    }
    return result.append(source.substr(done));
  }

 private:
  struct Edit {
    std::size_t begin;
    std::size_t end;
    std::string text;
  };

  std::vector<Edit> edits_;
};

}  // namespace sepset
