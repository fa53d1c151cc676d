#include "compiler/data/records.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>

#include "compiler/data/csv.hpp"
#include "compiler/data/decoders.hpp"
#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/diagnostics/unicode.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/limits.hpp"
#include "compiler/model/domain.hpp"

namespace sepset {
namespace {

using data::count_filled;
using Rows = std::vector<const Record*>;

constexpr std::size_t kMostTitles = 10;

bool is_word(const Cell& cell) { return !cell.missing() && !cell.number; }

// The number of cells up to the last that is not empty.
std::size_t extent(const Record& row) {
  std::size_t count = row.cells.size();
  while (count > 0 && row.cells[count - 1].text.empty()) --count;
  return count;
}

// The number of columns in use, going by the rows with the commonest number of cells.
std::size_t count_columns(const Rows& rows) {
  std::map<std::size_t, std::size_t> rows_of_width;
  for (const Record* row : rows) ++rows_of_width[row->cells.size()];
  const auto commonest = std::max_element(rows_of_width.rbegin(), rows_of_width.rend(),
                                          [](auto a, auto b) { return a.second < b.second; });
  std::size_t columns = 0;
  for (const Record* row : rows) {
    if (row->cells.size() == commonest->first) columns = std::max(columns, extent(*row));
  }
  return columns;
}

// Whether rows[at] could name the columns: it has a word, and no cell of it comes again below.
bool could_be_header(const Rows& rows, std::size_t at) {
  const std::vector<Cell>& names = rows[at]->cells;
  bool has_word = false;
  for (std::size_t column = 0; column < names.size(); ++column) {
    if (!is_word(names[column])) continue;
    has_word = true;
    for (std::size_t below = at + 1; below < rows.size(); ++below) {
      const std::vector<Cell>& cells = rows[below]->cells;
      if (column < cells.size() && cells[column].text == names[column].text) return false;
    }
  }
  return has_word;
}

// Whether rows[at] has a word above a column of numbers.
bool heads_numbers(const Rows& rows, std::size_t at) {
  const std::vector<Cell>& names = rows[at]->cells;
  for (std::size_t column = 0; column < names.size(); ++column) {
    if (!is_word(names[column])) continue;
    std::size_t numbers = 0;
    std::size_t words = 0;
    for (std::size_t below = at + 1; below < rows.size(); ++below) {
      const std::vector<Cell>& cells = rows[below]->cells;
      if (column >= cells.size() || cells[column].missing()) continue;
      ++(cells[column].number ? numbers : words);
    }
    if (numbers > 0 && words == 0) return true;
  }
  return false;
}

// The header's position among the first rows that are not empty. In doubt it is the first row, so
// that a ragged file gets an error and never loses a record.
std::size_t find_header(const Rows& rows, std::size_t columns) {
  const auto too_narrow = [&](const Record& row) {
    return row.cells.size() < columns || (columns > 1 && extent(row) == 1);
  };
  std::size_t first_wide = 0;
  while (first_wide < rows.size() && too_narrow(*rows[first_wide])) ++first_wide;

  // A title as wide as the table is known by the gap below it, by its empty cells (as in headings
  // over groups of columns), or in one column by being a phrase.
  for (std::size_t at = first_wide + 1; at < std::min(rows.size(), first_wide + kMostTitles);
       ++at) {
    const Record& above = *rows[at - 1];
    const bool is_title = rows[at]->line > above.line + 1 || count_filled(above) < columns ||
                          (columns == 1 && above.cells[0].text.find(' ') != std::string::npos);
    const std::size_t words = std::ranges::count_if(rows[at]->cells, is_word);
    // Over text alone, it takes a gap among the headings: an empty corner is usual in a header.
    const bool heads_groups =
        !above.cells.empty() && !above.cells[0].text.empty() && count_filled(above) < extent(above);
    if (is_title && words >= columns && (heads_groups || heads_numbers(rows, at)) &&
        could_be_header(rows, at)) {
      return at;
    }
  }
  return first_wide < rows.size() && could_be_header(rows, first_wide) ? first_wide : 0;
}

// The guess, unless it has none of the names that the caller expects and another row has.
std::size_t confirm_header(const Rows& rows, std::size_t guess,
                           const RecordReader::NameTest& expected) {
  const auto has_name = [&](std::size_t at) {
    return std::ranges::any_of(rows[at]->cells, expected, &Cell::text);
  };
  if (has_name(guess)) return guess;
  for (std::size_t at = 0; at < std::min(rows.size(), kMostTitles); ++at) {
    if (has_name(at) && could_be_header(rows, at)) return at;
  }
  return guess;
}

}  // namespace

Cell Cell::of(std::string_view text) {
  return {std::string(trimmed(text)), parse_number(trimmed(text))};
}

Cell Cell::of(double number) {
  return std::isnan(number) ? Cell{} : Cell{format_number(number), number};
}

bool Cell::missing() const {
  return text.empty() || text == "NA" || text == "NaN" || text == "nan" || text == "NAN" ||
         text == "-nan";
}

bool Cell::is_code() const {
  return number && text.size() > 1 && (text[0] == '0' || *number >= 0x1p53) &&
         text.find_first_not_of("0123456789") == std::string::npos;
}

void CellCoder::add(const Cell& cell) {
  if (cell.text.empty()) return cells.codes.push_back(-1);
  const auto [at, fresh] = codes_.try_emplace(cell.text, codes_.size());
  cells.codes.push_back(at->second);
  if (!fresh) return;
  const bool respelled = cell.number && cell.number != parse_number(cell.text);
  cells.labels.push_back(respelled ? format_number(*cell.number) : cell.text);
}

struct RecordReader::Memory {
  bool next(Record& record) {
    if (row == rows) return false;
    record.fault.clear();
    record.cells.resize(columns.size());
    for (std::size_t c = 0; c < columns.size(); ++c) {
      Cell& cell = record.cells[c];
      if (const auto* numbers = std::get_if<std::vector<double>>(&columns[c].cells)) {
        cell = Cell::of((*numbers)[row]);
      } else if (const auto* coded = std::get_if<CodedCells>(&columns[c].cells)) {
        cell = labels[c][coded->codes[row] + 1];
      } else {
        cell = Cell::of(std::get<std::vector<std::string>>(columns[c].cells)[row]);
      }
    }
    record.line = rows_before + ++row;
    return true;
  }

  std::span<const MemoryColumn> columns;
  std::vector<std::string> header;
  std::vector<std::vector<Cell>> labels;  // per column: a blank, and then those that it codes
  std::size_t rows_before = 0;
  std::size_t rows = 0;
  std::size_t row = 0;
};

struct RecordReader::Stream {
  // Data is held whole by whoever reads it, so its size is limited. Cases are not.
  Stream(const std::filesystem::path& path, EmptyRows policy, const std::string& name = {})
      : reader(path, policy == EmptyRows::drop ? limits::kFileBytes : SIZE_MAX, name),
        keeps_empty_rows(policy == EmptyRows::keep_between_rows) {}

  void read_header(const NameTest& expected, std::optional<bool> has_header = {}) {
    constexpr std::size_t kRows = 100;
    constexpr std::size_t kCells = 100'000;
    Rows rows;
    std::size_t cells = 0;
    for (Record row; rows.size() < kRows && (rows.empty() || cells < kCells) && reader.next(row);) {
      const bool nameless_header = has_header == true && rows.empty() && row.cells.size() == 1;
      const bool counts = count_filled(row) > 0 || nameless_header;
      if (!counts && rows.empty() && has_header != false) continue;
      cells += row.cells.size() + 1;
      ahead.push_back(row);
      if (counts) rows.push_back(&ahead.back());
    }
    if (rows.empty()) reader.fail(0, "the file is empty", "its first row should name the columns");
    const std::size_t columns = count_columns(rows);
    if (has_header == false) {
      while (header.size() < columns) header.push_back(std::to_string(header.size()));
      numbered = true;
      return;
    }
    const std::size_t guess = has_header ? 0 : find_header(rows, columns);
    const Record* names = rows[expected ? confirm_header(rows, guess, expected) : guess];
    const std::size_t width = std::min(names->cells.size(), std::max(columns, extent(*names)));
    for (std::size_t i = 0; i < width; ++i) header.push_back(names->cells[i].text);
    for (const std::size_t line = names->line; !ahead.empty() && ahead.front().line <= line;) {
      ahead.pop_front();
    }
  }

  bool read(Record& row) {
    if (ahead.empty()) return reader.next(row);
    row = std::move(ahead.front());
    ahead.pop_front();
    return true;
  }

  // Reads the next record into `held`, and counts the empty ones before it.
  bool advance() {
    const bool one_column = header.size() == 1;
    std::size_t empties = 0;
    while (read(held)) {
      // A lone "" is how programs write a missing value in one column.
      if (!held.empty() || (one_column && held.cells.size() == 1)) {
        empties_due = empties;
        fit_to_header(held);
        check_for_totals(held);
        return true;
      }
      const bool counts = one_column || (keeps_empty_rows && !held.cells.empty());
      if (counts && empties++ == 0) empty_line = held.line;
    }
    return false;
  }

  void fit_to_header(Record& row) const {
    if (row.cells.size() < header.size() || extent(row) > header.size()) {
      const std::size_t count = row.cells.size();
      row.fault = fmt::format("has {} cell{}, but the header has {}", count, count == 1 ? "" : "s",
                              header.size());
      if (header.size() == 1 && count == 2 && row.cells[1].number && reader.may_split_numbers()) {
        row.fault += fmt::format("; {}", data::kDeclareSeparator);
      }
    } else if (header.size() > 1 && !numbered &&
               std::ranges::equal(header, std::span(row.cells).first(header.size()), {}, {},
                                  &Cell::text)) {
      row.fault = "repeats the header";
    }
    row.cells.resize(header.size());
  }

  void check_for_totals(Record& row) {
    const std::string& first = row.cells[0].text;
    const std::string label = first.size() <= 6 ? lower_case(first) : "";
    const bool labelled = label == "total" || label == "totals" || label == "sum";
    sums.resize(row.cells.size());
    std::size_t numbers = 0;
    std::size_t totals = 0;
    for (std::size_t column = 1; column < sums.size(); ++column) {
      const double number = row.cells[column].number.value_or(0);
      numbers += number != 0 ? 1 : 0;
      totals += labelled && number != 0 && std::abs(sums[column] / number - 1) < 1e-3 ? 1 : 0;
      sums[column] += number;
    }
    if (rows_summed++ >= 2 && numbers > 0 && totals == numbers) {
      row.fault = "seems to hold the totals of those above; delete it, or give it another label";
    }
  }

  data::CsvReader reader;
  bool keeps_empty_rows;
  std::vector<std::string> header;
  bool numbered = false;     // the header is ours, not the file's
  std::deque<Record> ahead;  // read while looking for the header

  std::vector<double> sums;  // of each column so far
  std::size_t rows_summed = 0;
  bool holding = false;
  Record held;
  std::size_t empties_due = 0;  // before `held`
  std::size_t empty_line = 0;
};

RecordReader::RecordReader(const std::filesystem::path& path, EmptyRows empty_rows,
                           const NameTest& expected, const std::string& name)
    : name_(name.empty() ? path.string() : name),
      stream_(std::make_shared<Stream>(path, empty_rows, name)) {
  stream_->read_header(expected);
}

RecordReader::RecordReader(const std::filesystem::path& path, bool header)
    : name_(path.string()), stream_(std::make_shared<Stream>(path, EmptyRows::drop)) {
  stream_->read_header({}, header);
}

RecordReader::RecordReader(std::span<const MemoryColumn> columns, std::string name,
                           std::size_t rows_before)
    : name_(std::move(name)), memory_(std::make_shared<Memory>()) {
  if (columns.empty()) data::refuse(name_, "the table has no columns");
  memory_->columns = columns;
  memory_->rows_before = rows_before;
  memory_->rows = columns[0].size();
  for (const MemoryColumn& column : columns) {
    if (column.size() != memory_->rows) {
      data::refuse(name_,
                   fmt::format("column '{}' has {}, but column '{}' has {}", column.name,
                               counted(column.size(), "row"), columns[0].name, memory_->rows));
    }
    memory_->header.push_back(column.name);
    std::vector<Cell>& labels = memory_->labels.emplace_back(1);
    const auto* coded = std::get_if<CodedCells>(&column.cells);
    if (coded == nullptr) continue;
    for (const std::string& label : coded->labels) labels.push_back(Cell::of(label));
    const bool has_words = std::ranges::any_of(labels, is_word);
    for (Cell& label : labels) label.is_name = has_words && label.text == "NA";
    const auto is_code = [&](std::int32_t code) {
      return code >= -1 && code < std::ssize(coded->labels);
    };
    if (!std::ranges::all_of(coded->codes, is_code))
      data::refuse(name_, fmt::format("column '{}' has a code without a label", column.name));
  }
}

std::span<const Cell> RecordReader::states(std::size_t column) const {
  const auto* coded = memory_ ? std::get_if<CodedCells>(&memory_->columns[column].cells) : nullptr;
  if (coded == nullptr || !coded->are_states) return {};
  return std::span(memory_->labels[column]).subspan(1);
}

const std::vector<std::string>& RecordReader::header() const {
  return stream_ ? stream_->header : memory_->header;
}

void RecordReader::require_sound(const Record& record) const {
  if (record.fault.empty()) return;
  throw InputError(error_at(Location{name_, record.line}, "this row " + record.fault));
}

bool RecordReader::next(Record& record) {
  if (memory_) return memory_->next(record);
  Stream& stream = *stream_;
  if (!stream.holding && !stream.advance()) return false;
  stream.holding = stream.empties_due > 0;
  if (stream.holding) {
    --stream.empties_due;
    record = {stream.empty_line++, std::vector<Cell>(stream.header.size())};
  } else {
    std::swap(record, stream.held);
  }
  return true;
}

std::optional<std::size_t> find_column(const std::vector<std::string>& header,
                                       std::string_view name) {
  const auto exact = std::find(header.begin(), header.end(), name);
  if (exact != header.end()) {
    if (std::find(exact + 1, header.end(), name) == header.end()) return exact - header.begin();
    throw InputError(fmt::format("two columns are named '{}'", name), "rename one of them");
  }
  const std::string folded = unicode::fold_case(name);
  std::optional<std::size_t> found;
  for (std::size_t column = 0; column < header.size(); ++column) {
    if (unicode::fold_case(header[column]) != folded) continue;
    if (found) return std::nullopt;
    found = column;
  }
  return found;
}

}  // namespace sepset
