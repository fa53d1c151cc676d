#pragma once

#include "compiler/data/records.hpp"
#include "compiler/model/model.hpp"

namespace sepset {

// A value for Evidence::observe, or Evidence::kUnobserved for a blank. Throws InputError.
double read_cell(const Variable& variable, const Cell& cell, std::string_view file,
                 std::size_t line);

// The same for a column in memory, without a text for each cell. Borrows its arguments.
class ColumnValues {
 public:
  ColumnValues(const Variable& variable, const MemoryColumn& column, std::string_view file);

  // `line` is for an error.
  [[nodiscard]] double at(std::size_t row, std::size_t line = 0) const;
  // Whether the cell is "_", and that is no state.
  [[nodiscard]] bool withdraws(std::size_t row) const;

 private:
  [[nodiscard]] Cell cell(std::size_t row) const;

  const Variable& variable_;
  const MemoryColumn& column_;
  std::string_view file_;
  std::vector<std::optional<double>> of_label_;  // none for one that has to be read again
};

}  // namespace sepset
