#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "compiler/data/files.hpp"
#include "compiler/data/notation.hpp"
#include "compiler/data/records.hpp"

namespace sepset::data {

struct RowExtent {
  std::size_t bytes = 0;    // with the line end
  bool open_quote = false;  // the text ended inside quotes
};

// Splits the first row of CSV text (RFC 4180, with any separator and line end) into `cells`,
// without their quotes or surrounding spaces. A quote inside a bare cell is an ordinary character.
RowExtent split_row(std::string_view text, char separator, std::vector<std::string>& cells);

// The number of cells that are not empty.
std::size_t count_filled(const Record& row);

// The rows of a CSV file, whatever they mean, in constant memory. The separator and the notation of
// numbers are taken from the start of the file. Throws InputError.
class CsvReader {
 public:
  CsvReader(const std::filesystem::path& path, std::size_t most_bytes,
            const std::string& name = {});

  // False at the end. An empty line has no cells. An ambiguous number is the row's fault.
  bool next(Record& row);

  // Line 0 is the file as a whole.
  [[noreturn]] void fail(std::size_t line, std::string message, std::string hint = {}) const;
  [[nodiscard]] const std::string& name() const { return name_; }
  // Whether `1,5` may be one number that was taken for two cells.
  [[nodiscard]] bool may_split_numbers() const { return separator_ == ',' && !declared_; }

 private:
  [[nodiscard]] std::string_view unread() const { return std::string_view(buffer_).substr(at_); }
  void read_more();
  bool read_declaration();
  void inspect_start();
  // The text of the next row, whose cells are then in texts_.
  std::string_view split_next();
  bool split_plain(Record& row);
  void read_number(Record& row, std::size_t column) const;

  std::string name_;
  ByteStream stream_;
  std::size_t bytes_allowed_;
  bool exhausted_ = false;
  std::string buffer_;
  std::size_t at_ = 0;
  std::size_t line_ = 1;

  char separator_ = ',';
  bool declared_ = false;
  Notation notation_;
  std::vector<std::string> texts_;
  std::vector<std::uint32_t> ends_;  // of the cells of a plain row
  bool has_line_feeds_ = true;
};

// For a file in which may_split_numbers() has perhaps come true.
inline constexpr const char* kDeclareSeparator =
    "if its commas are decimal commas, make the first line 'sep=;'";

}  // namespace sepset::data
