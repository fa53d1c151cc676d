#include "compiler/data/csv.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/diagnostics/unicode.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/limits.hpp"
#include "runtime/support/function_ref.hpp"
#include "runtime/support/units.hpp"

namespace sepset::data {
namespace {

constexpr std::size_t kPiece = 1U << 17;
constexpr std::size_t kRowBytes = 1U << 24;

using Texts = std::vector<std::string>;

void for_each_row(std::string_view text, char separator, std::size_t most_rows,
                  FunctionRef<void(const Texts&)> visit) {
  Texts cells;
  while (!text.empty() && most_rows > 0) {
    text.remove_prefix(split_row(text, separator, cells).bytes);
    if (cells.size() == 1 && cells[0].empty()) continue;
    visit(cells);
    --most_rows;
  }
}

// How many rows have the commonest number of cells, if that is more than one.
std::size_t count_regular_rows(std::string_view text, char separator) {
  constexpr std::size_t kRows = 100;
  std::map<std::size_t, std::size_t> rows_of_width;
  std::size_t titles = 0;
  for_each_row(text, separator, kRows, [&](const Texts& cells) {
    ++(rows_of_width.empty() && cells.size() == 1 ? titles : rows_of_width[cells.size()]);
  });
  std::size_t most = 0;
  for (const auto& [width, rows] : rows_of_width) {
    if (width > 1) most = std::max(most, rows);
  }
  const bool is_table = most >= rows_of_width[1] && (most > 1 || titles <= 1);
  return is_table ? most : 0;
}

char guess_separator(std::string_view text) {
  char best = ',';
  std::size_t most = 0;
  for (const char separator : {'\t', ';', ','}) {  // In a tie, the commas are decimal commas.
    if (text.find(separator) == std::string_view::npos) continue;
    const std::size_t rows = count_regular_rows(text, separator);
    if (rows > most) best = separator;
    most = std::max(most, rows);
  }
  return best;
}

// Texts that look the same should be the same state.
void normalize(std::string& text) {
  if (std::ranges::all_of(text, [](char c) { return (c & 0x80) == 0; })) return;
  std::string plain;
  for (const char byte : text) {
    plain += byte;
    if (plain.ends_with(kNoBreakSpace)) {
      plain.replace(plain.size() - kNoBreakSpace.size(), std::string::npos, " ");
    }
  }
  text = unicode::compose(plain);
}

std::string_view without_spaces(std::string_view text) {
  while (!text.empty() && text.front() == ' ') text.remove_prefix(1);
  while (!text.empty() && text.back() == ' ') text.remove_suffix(1);
  return text;
}

std::string describe_ambiguity(const std::string& text, std::size_t column) {
  std::string whole = text;
  whole.erase(whole.find_first_of(".,"), 1);
  return fmt::format(
      "has '{0}' in column {1}, which could be a fraction or a whole number: write {0}0 or {2}",
      text, column + 1, whole);
}

}  // namespace

std::size_t count_filled(const Record& row) {
  return std::ranges::count_if(row.cells, [](const Cell& cell) { return !cell.text.empty(); });
}

CsvReader::CsvReader(const std::filesystem::path& path, std::size_t most_bytes,
                     const std::string& name)
    : name_(name.empty() ? path.string() : name), stream_(path), bytes_allowed_(most_bytes) {
  read_more();
  if (buffer_.starts_with("PK\x03\x04") || buffer_.starts_with("\xD0\xCF\x11\xE0")) {
    fail(0, "this is a workbook or an archive, not a CSV file", "save the sheet as \"CSV UTF-8\"");
  }
  if (buffer_.starts_with(unicode::kByteOrderMark)) at_ = unicode::kByteOrderMark.size();
  declared_ = read_declaration();
  inspect_start();
}

void CsvReader::fail(std::size_t line, std::string message, std::string hint) const {
  throw InputError(error_at(Location{name_, line}, std::move(message), std::move(hint)));
}

void CsvReader::read_more() {
  buffer_.erase(0, at_);
  at_ = 0;
  const std::size_t kept = buffer_.size();
  buffer_.resize(kept + std::max(kept, kPiece));
  const std::size_t count = stream_.read(std::span(buffer_).subspan(kept));
  exhausted_ = kept + count < buffer_.size();
  buffer_.resize(kept + count);
  if (count > bytes_allowed_) {
    fail(0, "the file holds more than the limit of " + format_bytes(limits::kFileBytes));
  }
  bytes_allowed_ -= count;
}

// Spreadsheets take a first line such as `sep=;` to name the separator.
bool CsvReader::read_declaration() {
  constexpr std::string_view kKey = "sep=";
  std::string_view line = unread().substr(0, unread().find_first_of("\r\n"));
  if (line.starts_with('"')) line.remove_prefix(1);
  if (line.size() <= kKey.size() || lower_case(line.substr(0, kKey.size())) != kKey) return false;
  separator_ = line[kKey.size()];
  split_next();
  return true;
}

void CsvReader::inspect_start() {
  std::string_view start = unread();
  if (const auto end = start.find_last_of("\r\n"); !exhausted_ && end != std::string_view::npos) {
    start = start.substr(0, end);
  }
  if (!declared_) separator_ = guess_separator(start);
  notation_ = Notation(separator_);
  for_each_row(start, separator_, start.size(), [&](const Texts& cells) {
    for (const std::string& cell : cells) notation_.learn(cell);
  });
}

std::string_view CsvReader::split_next() {
  constexpr std::size_t kLongestLineEnd = 3;
  RowExtent extent = split_row(unread(), separator_, texts_);
  while (!exhausted_ && extent.bytes + kLongestLineEnd > unread().size()) {
    if (extent.bytes >= kRowBytes) {
      fail(line_, "a row is limited to " + format_bytes(kRowBytes),
           extent.open_quote ? "a quote in this row is never closed" : "");
    }
    read_more();
    extent = split_row(unread(), separator_, texts_);
  }
  const std::string_view text = unread().substr(0, extent.bytes);
  require_utf8(text, name_, line_);
  if (extent.open_quote) {
    fail(line_, "a quote in this row is never closed",
         "a quote inside a quoted cell is written twice");
  }
  at_ += text.size();
  line_ += std::count(text.begin(), text.end(), text.ends_with('\r') ? '\r' : '\n');
  return text;
}

inline void CsvReader::read_number(Record& row, std::size_t column) const {
  Cell& cell = row.cells[column];
  const Notation::Reading reading = notation_.read(cell.text);
  cell.number = reading.number;
  if (reading.ambiguous && row.fault.empty()) [[unlikely]] {
    row.fault = describe_ambiguity(cell.text, column);
  }
}

// Several times faster than split_row, for a line of printable ASCII whose quotes only enclose
// whole cells. False for any other, of which nothing has then been consumed.
bool CsvReader::split_plain(Record& row) {
  const std::size_t feed = has_line_feeds_ ? unread().find('\n') : std::string_view::npos;
  if (feed == std::string_view::npos) return false;
  std::string_view line = unread().substr(0, feed);
  if (line.ends_with('\r')) line.remove_suffix(1);
  const char separator = separator_;
  unsigned odd = 0;
  unsigned quotes = 0;
  for (const char c : line) {
    odd |= static_cast<unsigned>(static_cast<signed char>(c) < ' ') &
           static_cast<unsigned>(c != separator);
    quotes += c == '"' ? 1 : 0;
  }
  if (odd != 0 || line.find_first_not_of(' ') == std::string_view::npos) return false;

  if (ends_.size() <= line.size()) ends_.resize(line.size() + 1);
  std::uint32_t* end = ends_.data();
  for (std::uint32_t at = 0; at < line.size(); ++at) {
    *end = at;
    end += line[at] == separator ? 1 : 0;
  }
  *end = line.size();
  const std::size_t count = end + 1 - ends_.data();
  row.cells.resize(count);
  for (std::size_t column = 0, begin = 0; column < count; begin = ends_[column++] + 1) {
    std::string_view text = without_spaces({line.data() + begin, line.data() + ends_[column]});
    if (quotes > 0 && text.size() > 1 && text.front() == '"' && text.back() == '"') {
      text = without_spaces(text.substr(1, text.size() - 2));
      quotes -= 2;
    }
    row.cells[column].text = text;
    read_number(row, column);
  }
  if (quotes > 0) return false;
  at_ += feed + 1;
  ++line_;
  return true;
}

bool CsvReader::next(Record& row) {
  row.line = line_;
  row.fault.clear();
  if (split_plain(row)) return true;
  row.fault.clear();
  const std::string_view text = split_next();
  has_line_feeds_ = !text.ends_with('\r');
  const bool empty_line =
      texts_.size() == 1 && texts_[0].empty() && text.find('"') == std::string_view::npos;
  row.cells.resize(empty_line ? 0 : texts_.size());
  for (std::size_t column = 0; column < row.cells.size(); ++column) {
    row.cells[column].text = std::move(texts_[column]);
    read_number(row, column);
    normalize(row.cells[column].text);
  }
  return !text.empty();
}

}  // namespace sepset::data
