#pragma once

#include <optional>

#include "compiler/data/columns.hpp"
#include "compiler/model/model.hpp"
#include "runtime/learning/structure/sample.hpp"

namespace sepset {

// Some columns of a file of cases, read once and held in memory. Rows that are blank in all of
// them, or have no weight, are left out. Throws InputError.
class HeldCases {
 public:
  HeldCases(RecordReader& reader, const std::vector<std::size_t>& columns,
            std::optional<std::size_t> weights, const Context& context);

  // `i` is a position in `columns`.
  [[nodiscard]] InferredColumn infer(std::size_t i) const;
  // As `variable` is declared, if that says how to read the column.
  [[nodiscard]] InferredColumn infer(std::size_t i, const Variable& variable) const;
  // Makes a column, which has no fault, the next of the sample.
  void take(std::size_t i, const InferredColumn& inferred);
  // Call it last.
  structure::Sample release();

 private:
  struct Held {
    void add(const Cell& cell, std::size_t line, double weight);

    std::string name;
    ColumnSurvey survey;
    std::vector<std::uint16_t> spellings;  // per row, until there is one too many
    std::vector<double> numbers;           // of the rows after that
  };

  std::string file_;
  std::vector<Held> held_;
  structure::Sample sample_;
};

// The position of the column that an option names. Throws InputError with a hint.
std::size_t require_column(const RecordReader& reader, const std::string& name,
                           std::string_view purpose);

}  // namespace sepset
