#pragma once

#include <map>
#include <optional>

#include "compiler/api/case_tests.hpp"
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
  // The same, but with the declared domain itself, and not only the states that occur.
  [[nodiscard]] InferredColumn infer_declared(std::size_t i, const Variable& variable) const;
  // InferredColumn::value and the weight of every row, also of those that release() leaves out.
  [[nodiscard]] std::vector<double> values(std::size_t i, const InferredColumn& inferred) const;
  [[nodiscard]] const std::vector<double>& weights() const { return sample_.weights; }
  // 0 if it is not known.
  [[nodiscard]] std::size_t first_blank_line(std::size_t i, const InferredColumn& inferred) const;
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

// An open file of cases, and the column of each variable that has one.
struct NamedCases {
  RecordReader reader;
  std::optional<std::size_t> weights;
  std::map<VarId, std::size_t> columns;
};
NamedCases open_named_cases(const Model& model, const CaseTestOptions& options);

// The position of the column that an option names. Throws InputError with a hint.
std::size_t require_column(const RecordReader& reader, const std::string& name,
                           std::string_view purpose);

}  // namespace sepset
