#include "compiler/data/columns.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "compiler/data/state_order.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/diagnostics/unicode.hpp"
#include "compiler/diagnostics/utf8.hpp"

namespace sepset {
namespace {

constexpr double kBlank = std::numeric_limits<double>::quiet_NaN();
constexpr std::size_t kFewStates = 20;
constexpr std::size_t kMostNamedStates = 255;

bool is_finite_number(const Cell& cell) { return cell.number && std::isfinite(*cell.number); }

// Among numbers, a dash is a blank too. Among words it may be the opposite of +.
bool is_dash(std::string_view text) {
  return text == "-" || text == "--" || text == "\xE2\x80\x93" || text == "\xE2\x80\x94";
}

std::size_t hash_text(std::string_view text) {
  std::uint32_t hash = 0;
  for (const char c : text) hash = hash * 31 + static_cast<unsigned char>(c);
  return (hash * 0x9E3779B1U) >> 16;
}

// Equal for the spellings of one state.
std::string state_key(const Cell& cell) {
  if (is_finite_number(cell) && !cell.is_code()) return format_number(*cell.number + 0.0);
  std::string text = unicode::plain_forms(cell.text);
  // A full stop after a word, as at the end of a sentence.
  if (text.size() > 1 && text.ends_with('.') && text[text.size() - 2] != '.') text.pop_back();
  std::string key;
  for (const char c : unicode::fold_case(text)) {
    const bool space = kWhiteSpace.find(c) != std::string_view::npos;
    if (!space || !key.ends_with(' ')) key += space ? ' ' : c;
  }
  // In a genotype such as Aa or AaBB, the letter case is the information.
  bool genotype = key.size() % 2 == 0;
  for (std::size_t i = 0; genotype && i < key.size(); i += 2) genotype = key[i] == key[i + 1];
  return genotype ? text : key;
}

}  // namespace

bool is_blank(const Cell& cell) {
  if (cell.number) return false;
  if (cell.missing()) return true;
  if (cell.text.size() > 4) return false;
  const std::string word = lower_case(cell.text);
  return word == "?" || word == "." || word == "n/a" || word == "#n/a" || word == "null" ||
         word == "<na>" || word == "\\n";
}

double InferredColumn::value(const Cell& cell) const {
  if (!domain.finite()) return is_finite_number(cell) ? *cell.number : kBlank;
  const auto found = spellings.find(cell.text);
  return found == spellings.end() ? kBlank : found->second;
}

std::size_t ColumnSurvey::find_or_add(const Cell& cell) {
  const auto slot_of = [&](const std::string& text) -> std::uint16_t& {
    for (std::size_t at = hash_text(text);; ++at) {
      std::uint16_t& slot = slots_[at & (slots_.size() - 1)];
      if (slot == 0 || spellings_[slot - 1].text == text) return slot;
    }
  };
  if (slots_.size() <= 4 * spellings_.size()) {
    slots_.assign(std::max<std::size_t>(32, 2 * slots_.size()), 0);
    for (std::size_t i = 0; i < spellings_.size(); ++i) slot_of(spellings_[i].text) = i + 1;
  }
  std::uint16_t& slot = slot_of(cell.text);
  if (slot == 0) {
    if (spellings_.size() == kMostSpellings) return kMostSpellings;
    spellings_.push_back(cell);
    tallies_.emplace_back();
    slot = spellings_.size();
  }
  return slot - 1;
}

void ColumnSurvey::Unlisted::add(const Unlisted& later) {
  if (later.numbers > 0) {
    least = numbers == 0 ? later.least : std::min(least, later.least);
    greatest = numbers == 0 ? later.greatest : std::max(greatest, later.greatest);
    numbers += later.numbers;
    sum += later.sum;
    whole = whole && later.whole;
  }
  if (later.words > 0 && words == 0) std::tie(word, line) = std::tie(later.word, later.line);
  words += later.words;
}

std::size_t ColumnSurvey::add(const Cell& cell, const Tally& tally) {
  const std::size_t at = find_or_add(cell);
  if (at < kMostSpellings) {
    Tally& own = tallies_[at];
    if (own.rows == 0) own.line = tally.line;
    own.weight += tally.weight;
    own.rows += tally.rows;
    own.declared = own.declared || tally.declared;
  } else if (is_finite_number(cell)) {
    const double x = *cell.number;
    unlisted_.add({tally.rows, 0, x, x, x * static_cast<double>(tally.rows), x == std::floor(x)});
  } else if (!is_blank(cell) && !is_dash(cell.text)) {
    unlisted_.add({.words = tally.rows, .word = cell.text, .line = tally.line});
  }
  return at;
}

std::size_t ColumnSurvey::add(const Cell& cell, std::size_t line, double weight) {
  return add(cell, Tally{weight, 1, line});
}

void ColumnSurvey::declare(std::span<const Cell> states) {
  for (const Cell& state : states) {
    if (!state.text.empty()) add(state, Tally{.declared = true});
  }
}

void ColumnSurvey::merge(const ColumnSurvey& later) {
  for (std::size_t i = 0; i < later.spellings_.size(); ++i)
    add(later.spellings_[i], later.tallies_[i]);
  unlisted_.add(later.unlisted_);
}

class ColumnSurvey::Judge {
 public:
  Judge(const ColumnSurvey& survey, const std::string& file, const std::string& name)
      : survey_(survey), file_(file), all_(survey.unlisted_) {
    column_.name = name;
    const bool numeric = std::ranges::any_of(survey.spellings_, is_finite_number);
    for (std::size_t i = 0; i < survey.spellings_.size(); ++i) {
      const Cell& cell = survey.spellings_[i];
      if (survey.tallies_[i].declared || cell.is_name ||
          (!is_blank(cell) && !(numeric && is_dash(cell.text)))) {
        taken_.push_back(i);
        take(i);
      } else if (!cell.missing()) {
        warn(i, fmt::format("'{}' is read as a blank", cell.text));
      }
    }
  }

  InferredColumn decide() {
    if (all_.words + all_.numbers == 0) {
      column_.empty = true;
      refuse(0, "is blank in every row");
    } else if (std::ranges::any_of(survey_.tallies_, &Tally::declared) &&
               taken_.size() <= kMostNamedStates) {
      return as_declared();
    } else if (all_.words == 0 && !codes_) {
      decide_numbers();
    } else if (all_.words > 0 && all_.words <= all_.numbers && !few_numbers()) {
      refuse(all_.line, fmt::format("holds measurements, but here it has '{}'", all_.word),
             "write a number, or leave the cell empty");
    } else if (const std::optional<std::size_t> odd = find_odd_number()) {
      refuse(survey_.tallies_[*odd].line,
             fmt::format("holds numbers, but here it has '{}'", survey_.spellings_[*odd].text),
             "write the number in plain digits");
    } else if (states_.size() > kFewStates && !repeats()) {
      column_.identifies_rows = true;
      refuse(0, "has another text in most rows, like a column of identifiers");
    } else if (states_.size() > kMostNamedStates || full()) {
      refuse(0, fmt::format("has more than {} different texts", kMostNamedStates),
             "group them into fewer states");
    } else {
      decide_words();
    }
    column_.constant = states_.size() == 1;
    return std::move(column_);
  }

 private:
  void take(std::size_t i) {
    const Cell& cell = survey_.spellings_[i];
    const Tally& tally = survey_.tallies_[i];
    states_[state_key(cell)].push_back(i);
    cases_ += std::max(tally.weight, static_cast<double>(tally.rows));
    if (!is_finite_number(cell)) {
      if (all_.words == 0 || tally.line < all_.line) {
        all_.word = cell.text;
        all_.line = tally.line;
      }
      all_.words += tally.rows;
      return;
    }
    const double x = *cell.number + 0.0;  // no negative zero
    all_.least = all_.numbers == 0 ? x : std::min(all_.least, x);
    all_.greatest = all_.numbers == 0 ? x : std::max(all_.greatest, x);
    all_.numbers += tally.rows;
    all_.sum += x * static_cast<double>(tally.rows);
    all_.whole = all_.whole && x == std::floor(x);
    codes_ = codes_ || cell.is_code();
    numbers_.insert(x);
  }

  // No two spellings are merged, and they keep their order.
  InferredColumn as_declared() {
    std::vector<std::string> names;
    std::vector<double> numbers;
    std::size_t seen = 0;
    for (const std::size_t i : taken_) {
      const Cell& cell = survey_.spellings_[i];
      names.push_back(cell.text);
      if (is_finite_number(cell) && !cell.is_code()) numbers.push_back(*cell.number + 0.0);
      seen += survey_.tallies_[i].rows > 0 ? 1 : 0;
    }
    const auto size = static_cast<State>(names.size());
    if (numbers.size() == names.size() && numbers_.size() == names.size()) {
      column_.domain = Domain::listed(std::move(numbers));
    } else {
      const bool boolean = size == 2 && states_.contains("true") && states_.contains("false") &&
                           Domain::boolean().find_text(names[0]) &&
                           Domain::boolean().find_text(names[1]);
      column_.domain = boolean ? Domain::boolean() : Domain::named(names);
    }
    for (const std::string& name : names)
      column_.spellings[name] = column_.domain.find_text(name).value();
    column_.constant = seen == 1;
    return std::move(column_);
  }

  [[nodiscard]] bool full() const { return survey_.spellings_.size() == kMostSpellings; }
  [[nodiscard]] bool repeats() const { return cases_ >= 2 * static_cast<double>(states_.size()); }
  // In a short file any column has few values. Those of states repeat, or are small.
  [[nodiscard]] bool few_numbers() const {
    const bool small = all_.whole && all_.least >= -kSmall && all_.greatest <= kSmall;
    return numbers_.size() <= kFewStates && !full() && (repeats() || small);
  }

  // A text that is no number, but has the key of one in the column, as full-width digits do.
  [[nodiscard]] std::optional<std::size_t> find_odd_number() const {
    const auto numeric = [&](std::size_t i) { return is_finite_number(survey_.spellings_[i]); };
    for (const auto& [key, members] : states_) {
      const auto odd = std::ranges::find_if_not(members, numeric);
      if (odd != members.end() && std::ranges::any_of(members, numeric)) return *odd;
    }
    return std::nullopt;
  }

  void decide_numbers() {
    if (!all_.whole || !few_numbers()) {
      const auto count = static_cast<double>(all_.numbers);
      column_.domain = Domain::real();
      column_.identifies_rows = all_.whole && all_.numbers > kFewStates &&
                                (full() || numbers_.size() == all_.numbers) &&
                                all_.greatest - all_.least + 1 == count &&
                                all_.sum == count * (all_.least + all_.greatest) / 2;
      return;
    }
    column_.domain = Domain::listed({numbers_.begin(), numbers_.end()});
    for (const auto& [key, members] : states_) {
      assign(members, column_.domain.find_number(*survey_.spellings_[members[0]].number).value());
    }
  }

  void decide_words() {
    if (states_.size() == states_.count("true") + states_.count("false")) {
      column_.domain = Domain::boolean();
      for (const auto& [key, members] : states_) assign(members, key == "true" ? 1 : 0);
      return;
    }
    std::vector<std::string> names;
    names.reserve(states_.size());
    for (const auto& [key, members] : states_) names.push_back(choose_name(key, members));
    std::vector<std::string> sorted = names;
    data::sort_states(sorted);
    column_.domain = Domain::named(std::move(sorted));
    auto name = names.begin();
    for (const auto& [key, members] : states_) {
      assign(members, column_.domain.find_text(*name++).value());
    }
    warn_of_slips(names);
    if (all_.words > 0 && is_rare(all_.words, all_.numbers)) {
      column_.warnings.push_back(warning_at(
          Location{file_, all_.line},
          fmt::format("column '{}' holds numbers, but here it has '{}', which becomes a state",
                      column_.name, all_.word)));
    }
  }

  static bool is_rare(std::size_t rows, std::size_t others) {
    return rows == 1 ? others >= 10 : rows * 100 <= others;
  }

  // Whether `text` nearly spells `name`, or holds it among markup or control characters. Texts with
  // digits, as s1 and s2, are meant to be alike.
  static bool may_be_slip(const std::string& text, const std::string& name) {
    if (text.find_first_of("*<`\t\n\r\x1B") != std::string::npos &&
        text.find(name) != std::string::npos)
      return true;
    return text.size() > 2 && text.find_first_of("0123456789") == std::string::npos &&
           !spelling_hint(text, {&name, 1}).empty();
  }

  void warn_of_slips(const std::vector<std::string>& names) {
    std::vector<std::size_t> rows;
    for (const auto& [key, members] : states_) {
      rows.push_back(0);
      for (const std::size_t i : members) rows.back() += survey_.tallies_[i].rows;
    }
    for (std::size_t s = 0; const auto& [key, members] : states_) {
      for (std::size_t other = 0; other < names.size(); ++other) {
        if (!is_rare(rows[s], rows[other]) || !may_be_slip(names[s], names[other])) continue;
        warn(members[0], fmt::format("'{}' is a state of its own, though it may be a slip for '{}'",
                                     names[s], names[other]));
        break;
      }
      ++s;
    }
  }

  // The commonest spelling.
  std::string choose_name(const std::string& key, const std::vector<std::size_t>& members) {
    const Cell& any = survey_.spellings_[members[0]];
    if (is_finite_number(any) && !any.is_code()) return key;
    const std::size_t best = std::ranges::max(members, {}, [&](std::size_t i) {
      return std::tie(survey_.tallies_[i].rows, survey_.spellings_[i].text);
    });
    const std::string& name = survey_.spellings_[best].text;
    const auto other = std::ranges::find_if(members, [&](std::size_t i) { return i != best; });
    if (other != members.end()) {
      warn(*other, fmt::format("'{}' is read as '{}'", survey_.spellings_[*other].text, name));
    }
    return name;
  }

  void assign(const std::vector<std::size_t>& members, State state) {
    for (const std::size_t i : members) column_.spellings[survey_.spellings_[i].text] = state;
  }

  void warn(std::size_t spelling, const std::string& what) {
    column_.warnings.push_back(warning_at(Location{file_, survey_.tallies_[spelling].line},
                                          fmt::format("in column '{}', {}", column_.name, what)));
  }

  void refuse(std::size_t line, const std::string& what, std::string hint = {}) {
    column_.fault = error_at(Location{file_, line},
                             fmt::format("column '{}' {}", column_.name, what), std::move(hint));
  }

  static constexpr double kSmall = 10;

  const ColumnSurvey& survey_;
  const std::string& file_;
  InferredColumn column_;
  Unlisted all_;                                            // with the listed cells added
  std::map<std::string, std::vector<std::size_t>> states_;  // the spellings of each key
  std::vector<std::size_t> taken_;                          // the spellings that are no blanks
  std::set<double> numbers_;
  double cases_ = 0;
  bool codes_ = false;
};

InferredColumn ColumnSurvey::finish(const std::string& file, const std::string& name) const {
  return Judge(*this, file, name).decide();
}

double read_weight(const RecordReader& reader, const Record& record, std::size_t column) {
  const Cell& cell = record.cells[column];
  if (is_finite_number(cell) && *cell.number >= 0) return *cell.number;
  throw InputError(error_at(
      Location{reader.name(), record.line},
      fmt::format("a weight is a number from 0 up, but column '{}' {}", reader.header()[column],
                  cell.text.empty() ? "is empty here" : "has '" + cell.text + "'")));
}

std::vector<InferredColumn> infer_columns(RecordReader& reader, const Context& context,
                                          std::optional<std::size_t> weights) {
  constexpr std::size_t kRowsBetweenChecks = 4096;
  std::vector<ColumnSurvey> surveys(reader.header().size());
  for (std::size_t c = 0; c < surveys.size(); ++c) surveys[c].declare(reader.states(c));
  std::size_t rows = 0;
  for (Record record; reader.next(record);) {
    reader.require_sound(record);
    if (record.empty()) continue;
    const double weight = weights ? read_weight(reader, record, *weights) : 1;
    for (std::size_t c = 0; c < surveys.size(); ++c) {
      surveys[c].add(record.cells[c], record.line, weight);
    }
    if (++rows % kRowsBetweenChecks == 0) context.throw_if_stopped();
  }
  std::vector<InferredColumn> columns;
  columns.reserve(surveys.size());
  for (std::size_t c = 0; c < surveys.size(); ++c) {
    columns.push_back(surveys[c].finish(reader.name(), reader.header()[c]));
  }
  return columns;
}

}  // namespace sepset
