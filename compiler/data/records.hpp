#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

namespace sepset {

struct Cell {
  std::string text;              // without quotes or surrounding spaces
  std::optional<double> number;  // if the text is one, in this file's notation
  bool is_name = false;          // it is NA, but among words that have blanks of their own

  static Cell of(std::string_view text);
  static Cell of(double number);  // NaN is a blank

  // Empty, NA or NaN. A variable with a state of that name looks at `text` first.
  [[nodiscard]] bool missing() const;
  // 007 and an 18-digit key are names: as numbers, different ones could become the same.
  [[nodiscard]] bool is_code() const;
};

struct Record {
  std::size_t line = 0;
  std::vector<Cell> cells;  // one per column
  std::string fault;        // if not empty, why this row cannot be used ("has 4 cells, ...")

  // Whether no cell has any text.
  [[nodiscard]] bool empty() const {
    return std::ranges::all_of(cells, &std::string::empty, &Cell::text);
  }
};

// Texts that repeat, as a data frame's categories do.
struct CodedCells {
  std::vector<std::string> labels;
  std::vector<std::int32_t> codes;  // per row: a position among the labels, or -1 for a blank
  bool are_states = false;          // a domain that is taken from the column has these, in order

  [[nodiscard]] std::size_t size() const { return codes.size(); }
};

// Texts are read like the cells of a CSV file: an empty one is missing, and "3" is a number.
struct MemoryColumn {
  std::string name;
  std::variant<std::vector<double>, std::vector<std::string>, CodedCells> cells;

  [[nodiscard]] std::size_t size() const {
    return std::visit([](const auto& own) { return own.size(); }, cells);
  }
};

// Gathers cells, so that they read as the same ones though their file had a decimal comma.
class CellCoder {
 public:
  void add(const Cell& cell);

  CodedCells cells;

 private:
  std::unordered_map<std::string, std::int32_t> codes_;
};

// What errors call such columns.
inline constexpr std::string_view kCasesInMemory = "the cases in memory";

// A CSV file with a header, a row at a time in constant memory. Throws InputError.
class RecordReader {
 public:
  // A row of empty cells is spreadsheet litter in a data file, but a case with no evidence.
  enum class EmptyRows : std::uint8_t { drop, keep_between_rows };

  // Whether a text is one that the header is expected to hold.
  using NameTest = std::function<bool(const std::string&)>;

  // Errors use `name`, if there is one, in place of the path.
  explicit RecordReader(const std::filesystem::path& path, EmptyRows empty_rows = EmptyRows::drop,
                        const NameTest& expected = {}, const std::string& name = {});
  // With `header`, the first row that is not empty names the columns; without, they are 0, 1, ...
  RecordReader(const std::filesystem::path& path, bool header);
  // Borrows the columns. `name` stands for the file in errors, and a row's line is its number from
  // 1, after the `rows_before` that lie elsewhere.
  explicit RecordReader(std::span<const MemoryColumn> columns,
                        std::string name = std::string(kCasesInMemory),
                        std::size_t rows_before = 0);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::vector<std::string>& header() const;
  // Those that a column in memory declares, or none.
  [[nodiscard]] std::span<const Cell> states(std::size_t column) const;
  // False at the end.
  bool next(Record& record);
  // Throws InputError if the record has a fault.
  void require_sound(const Record& record) const;

 private:
  struct Stream;
  struct Memory;
  std::string name_;
  std::shared_ptr<Stream> stream_;  // one of these two
  std::shared_ptr<Memory> memory_;
};

// The position of `name`, whatever its letter case unless two names differ only in that.
// Throws InputError if two columns have exactly that name.
std::optional<std::size_t> find_column(const std::vector<std::string>& header,
                                       std::string_view name);

}  // namespace sepset
