#pragma once

#include <optional>
#include <string_view>

namespace sepset::data {

// How one CSV file writes its numbers: `1234.5`, `1234,5`, `1,234.5` or `1.234,5`.
class Notation {
 public:
  struct Reading {
    std::optional<double> number;
    bool ambiguous = false;  // `1.234`, where the file does not tell a fraction from a thousand
  };

  explicit Notation(char separator = ',') : usual_mark_(separator == ';' ? ',' : '.') {}

  // Notes the decimal mark of a cell that can be read in only one way.
  void learn(std::string_view cell);
  [[nodiscard]] Reading read(std::string_view cell) const {
    // The commonest cells need no call: a word, which may only be inf, and a digit.
    if (cell.empty()) return {};
    const int letter = cell[0] | 0x20;
    if (letter >= 'a' && letter <= 'z' && letter != 'i') return {};
    if (cell.size() == 1 && cell[0] >= '0' && cell[0] <= '9') return {cell[0] - '0'};
    return read_any(cell);
  }

 private:
  [[nodiscard]] Reading read_any(std::string_view cell) const;

  char usual_mark_;  // of files with this separator
  bool seen_usual_ = false;
  bool seen_other_ = false;
};

}  // namespace sepset::data
