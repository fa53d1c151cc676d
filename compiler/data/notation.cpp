#include "compiler/data/notation.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

namespace sepset::data {
namespace {

constexpr std::string_view kMinusSign = "\xE2\x88\x92";

char other_than(char mark) { return mark == '.' ? ',' : '.'; }

std::optional<double> read_plain(std::string_view text) {
  double value = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (fault != std::errc() || end != text.data() + text.size() || std::isnan(value)) return {};
  return value;
}

std::size_t count_digits(std::string_view text) {
  return std::ranges::find_if(text, [](char c) { return c < '0' || c > '9'; }) - text.begin();
}

// Reads `text` with this decimal mark, and any other common mark between its thousands. An
// ordinary space is not one of them: `100 200` is more often two numbers.
std::optional<double> read_with(std::string_view text, char mark) {
  std::string plain;
  for (const std::string_view sign : {std::string_view("+"), std::string_view("-"), kMinusSign}) {
    if (!text.starts_with(sign)) continue;
    text.remove_prefix(sign.size());
    if (sign != "+") plain = "-";
    break;
  }
  if (text.starts_with('-')) return {};

  const char other = other_than(mark);
  const std::array<std::string_view, 5> groupings = {std::string_view(&other, 1), "'",
                                                     "\xE2\x80\x99", "\xC2\xA0", "\xE2\x80\xAF"};
  const std::size_t leading = count_digits(text);
  const bool may_group = leading >= 1 && leading <= 3 && text[0] != '0';
  plain += text.substr(0, leading);
  text.remove_prefix(leading);
  for (const std::string_view grouping : groupings) {
    while (may_group && text.starts_with(grouping) &&
           count_digits(text.substr(grouping.size())) == 3) {
      plain += text.substr(grouping.size(), 3);
      text.remove_prefix(grouping.size() + 3);
    }
  }
  if (text.find(other) != std::string_view::npos) return {};
  plain += text;
  std::replace(plain.begin(), plain.end(), mark, '.');
  return read_plain(plain);
}

}  // namespace

void Notation::learn(std::string_view cell) {
  if (cell.find_first_of(".,") == std::string_view::npos) return;
  const bool usual = read_with(cell, usual_mark_).has_value();
  const bool other = read_with(cell, other_than(usual_mark_)).has_value();
  // Addresses and versions look like 192.168.100.200, so thousands alone prove nothing.
  const auto has = [&](char mark) { return cell.find(mark) != std::string_view::npos; };
  seen_usual_ = seen_usual_ || (usual && !other && has(usual_mark_));
  seen_other_ = seen_other_ || (other && !usual && has(other_than(usual_mark_)));
}

Notation::Reading Notation::read_any(std::string_view cell) const {
  if (cell[0] == 'i' || cell[0] == 'I') return {read_plain(cell)};  // inf, or no number
  const bool only_other = seen_other_ && !seen_usual_;
  if (usual_mark_ == '.' && !only_other) {
    if (const auto common = read_plain(cell)) return {common};
  }
  if (count_digits(cell) == cell.size()) return {read_plain(cell)};

  const auto usual = read_with(cell, usual_mark_);
  const auto other = read_with(cell, other_than(usual_mark_));
  if (!usual) {
    // As in learn(), thousands alone do not show the other notation.
    const bool shown = seen_other_ || cell.find(other_than(usual_mark_)) != std::string_view::npos;
    return {shown ? other : std::nullopt};
  }
  if (!other || *usual == *other) return {usual};
  // One mark before three digits. It parts thousands only if the separator and the other numbers
  // both say so, and marks a fraction only if nothing speaks against that.
  if (cell.find(usual_mark_) != std::string_view::npos) {
    return only_other ? Reading{{}, true} : Reading{usual};
  }
  if (seen_usual_ == seen_other_) return {{}, true};
  return {seen_usual_ ? usual : other};
}

}  // namespace sepset::data
