#include "compiler/checking/readers.hpp"

#include <fmt/core.h>

#include "compiler/data/decoders.hpp"
#include "compiler/data/records.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/evaluation/explain.hpp"

namespace sepset::semantics {
namespace {

constexpr std::size_t kBytesPerCell = sizeof(std::string) + 2 * sizeof(double);
constexpr std::size_t kRowsBetweenChecks = 4096;  // of the clock, which costs more than a row

// A column of nothing but true and false, as spreadsheets write them, holds booleans.
bool read_booleans(const Cells& cells, Buffer<double>& values) {
  Buffer<double> bits(values.size(), kNaN);
  for (std::size_t row = 0; row < bits.size(); ++row) {
    if (cells.missing->values[row] != 0) continue;
    const std::string word = lower_case(cells.texts[row]);
    if (word != "true" && word != "false") return false;
    bits[row] = word == "true" ? 1 : 0;
  }
  values = std::move(bits);
  return true;
}

class ColumnBuilder {
 public:
  void add(Cell& cell, bool written = true) {
    const bool missing = cell.missing() && !cell.is_name;
    cells_->textual = cells_->textual || (!missing && written && (!cell.number || cell.is_code()));
    missing_->values.push_back(missing ? 1 : 0);
    column_->values.push_back(missing ? kNaN : cell.number.value_or(kNaN));
    cells_->texts.push_back(std::move(cell.text));
  }

  std::shared_ptr<const Constants> finish(std::function<std::string(std::size_t)> place) {
    cells_->missing = missing_;
    column_->boolean = cells_->textual && read_booleans(*cells_, column_->values);
    cells_->textual = cells_->textual && !column_->boolean;
    column_->shape = {column_->values.size()};
    column_->cells = cells_;
    column_->place = place;
    column_->why = [cells = cells_, place = std::move(place)](std::size_t row, Span span) {
      if (cells->missing->values[row] != 0) return missing_value(place(row), span);
      return error_at(span, fmt::format("expected a number, but the value at {} is '{}'",
                                        place(row), cells->texts[row]));
    };
    return column_;
  }

 private:
  std::shared_ptr<Constants> column_ = std::make_shared<Constants>();
  std::shared_ptr<Cells> cells_ = std::make_shared<Cells>();
  std::shared_ptr<NumberArray> missing_ = std::make_shared<NumberArray>();
};

Records read_records(RecordReader reader, const std::filesystem::path& path,
                     const Context& context) {
  auto table = std::make_shared<Records::Table>();
  table->header = reader.header();
  std::vector<ColumnBuilder> columns(table->header.size());
  const auto lines = std::make_shared<std::vector<std::size_t>>();
  double bytes = 0;
  for (Record record; reader.next(record);) {
    if (!record.fault.empty()) {
      throw InputError(
          error_at(Location{path.string(), record.line, 1}, "this row " + record.fault));
    }
    for (std::size_t c = 0; c < columns.size(); ++c) {
      bytes += static_cast<double>(kBytesPerCell + record.cells[c].text.size());
      columns[c].add(record.cells[c]);
    }
    lines->push_back(record.line);
    context.require_memory(bytes, "a file of records");
    if (lines->size() % kRowsBetweenChecks == 0) context.throw_if_stopped();
  }
  table->rows = lines->size();
  for (ColumnBuilder& column : columns) {
    const std::string& name = table->header[table->columns.size()];
    table->columns.push_back(column.finish([file = path.string(), name, lines](std::size_t row) {
      return fmt::format("{}, line {}, column '{}'", file, (*lines)[row], name);
    }));
  }
  return {table};
}

Records copy_records(const std::vector<MemoryColumn>& columns, const std::string& name,
                     const Context& context) {
  RecordReader reader(columns, name);
  auto table = std::make_shared<Records::Table>();
  table->header = reader.header();
  table->rows = columns[0].size();
  context.require_memory(static_cast<double>(kBytesPerCell * table->rows * columns.size()),
                         "a table of records");
  std::vector<ColumnBuilder> builders(columns.size());
  for (Record record; reader.next(record);) {
    if (record.line % kRowsBetweenChecks == 1) context.throw_if_stopped();
    for (std::size_t c = 0; c < columns.size(); ++c) {
      builders[c].add(record.cells[c],
                      !std::holds_alternative<std::vector<double>>(columns[c].cells));
    }
  }
  for (std::size_t c = 0; c < columns.size(); ++c) {
    table->columns.push_back(builders[c].finish([name, heading = columns[c].name](std::size_t row) {
      return fmt::format("{}, row {}, column '{}'", name, row, heading);
    }));
  }
  return {table};
}

// Holds the numbers to what `reader` could have made of a file.
DataArray copy_numbers(std::string_view reader, const MemoryArray& array, const std::string& name) {
  const std::vector<std::size_t>& shape = array.shape;
  const std::size_t count = data::count_elements(shape, name);
  if (count != array.numbers().size()) {
    data::refuse(name, fmt::format("the shape {} takes {}, not {}", format_shape(shape),
                                   counted(count, "number"), array.numbers().size()));
  }
  const bool rgb = reader == "rgb";
  if (reader != "array" && (rgb ? shape.size() != 3 || shape[2] != 3 : shape.size() != 2)) {
    data::refuse(name, fmt::format("'{}' takes the shape [rows, columns{}], not {}", reader,
                                   rgb ? ", 3" : "", format_shape(shape)));
  }
  if (reader != "array" && count == 0) data::refuse(name, "the image has no pixels");
  DataArray copy{shape, {array.numbers().begin(), array.numbers().end()}};
  data::place_by_index(copy, name);
  for (std::size_t i = 0; reader == "alpha" && i < count; ++i) {
    if (copy.values[i] >= 0 && copy.values[i] <= 1) continue;
    data::refuse(copy.place(i), "an opacity is from 0 to 1, not " + format_number(copy.values[i]));
  }
  return copy;
}

// As from a CSV file, where one column gives a vector.
MemoryArray as_matrix(std::string_view reader, const std::vector<MemoryColumn>& columns,
                      const std::string& name) {
  RecordReader rows(columns, name);
  MemoryArray matrix{{columns[0].size()}};
  if (columns.size() > 1 || reader != "array") matrix.shape.push_back(columns.size());
  for (Record record; rows.next(record);) {
    for (std::size_t c = 0; c < columns.size(); ++c) {
      const Cell& cell = record.cells[c];
      const std::optional<State> truth = Domain::boolean().find_text(cell.text);
      if (!cell.number && !cell.missing() && !truth) {
        data::refuse(name, fmt::format("'{}' takes numbers, but row {} of column '{}' is '{}'",
                                       reader, record.line - 1, columns[c].name, cell.text));
      }
      matrix.values.push_back(cell.number.value_or(truth ? *truth : kNaN));
    }
  }
  return matrix;
}

DataArray read_numbers(std::string_view reader, const std::filesystem::path& path,
                       std::optional<bool> header) {
  return header              ? read_table(path, *header)
         : reader == "array" ? read_array(path)
         : reader == "alpha" ? read_alpha(path)
         : reader == "image" ? read_image(path)
                             : read_rgb(path);
}

Array as_array(DataArray data) {
  auto constants = std::make_shared<Constants>();
  constants->shape = std::move(data.shape);
  constants->values = std::move(data.values);
  constants->place = std::move(data.place);
  return {constants};
}

}  // namespace

bool is_reader(std::string_view name) {
  return name == "array" || name == "image" || name == "rgb" || name == "alpha" ||
         name == "records";
}

Value read_data(std::string_view reader, const std::string& name, const DataSource& source,
                std::optional<bool> header, Span span, const Context& context) {
  try {
    const bool records = reader == "records";
    if (const auto* path = std::get_if<std::filesystem::path>(&source)) {
      if (!records) return {as_array(read_numbers(reader, *path, header)), span};
      return {
          read_records(header ? RecordReader(*path, *header) : RecordReader(*path), *path, context),
          span};
    }
    const std::string place = fmt::format("'{}' in memory", name);
    const auto* array = std::get_if<const MemoryArray*>(&source);
    if (array != nullptr) {
      if (records) data::refuse(place, "'records' takes a table, not an array");
      return {as_array(copy_numbers(reader, **array, place)), span};
    }
    const std::vector<MemoryColumn>& columns = *std::get<const std::vector<MemoryColumn>*>(source);
    if (records) return {copy_records(columns, place, context), span};
    return {as_array(copy_numbers(reader, as_matrix(reader, columns, place), place)), span};
  } catch (const InputError& refusal) {
    std::vector<Diagnostic> errors = refusal.errors();
    for (Diagnostic& error : errors) {
      if (error.location.line > 0) continue;
      const std::string& file = error.location.file;
      if (!file.empty()) error.message.insert(0, file + ": ");
      error.location = locate(span);
    }
    fail_if_any(errors);
    throw;
  }
}

}  // namespace sepset::semantics
