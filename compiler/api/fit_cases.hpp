#pragma once

#include <map>
#include <optional>

#include "compiler/api/cases.hpp"
#include "compiler/data/columns.hpp"
#include "runtime/learning/likelihood/shards.hpp"

namespace sepset {

// How the cells are read, by declaration, where the cases have given a variable its domain.
using Spellings = std::map<std::size_t, InferredColumn>;

// A survey for each group of columns.
std::vector<ColumnSurvey> survey_cases(RecordReader reader, std::optional<std::size_t> weights,
                                       std::span<const std::vector<std::size_t>> groups,
                                       const Context& context);

// The cases of a fit, read as often as is needed and a block at a time. Borrows all its arguments.
// Throws InputError for a wrong header, row or cell.
class FitCases {
 public:
  FitCases(const FitOptions& options, const Model& model, const Context& context,
           Warnings& warnings, std::size_t rows_before = 0);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::vector<VarId>& variables() const { return columns_->variables(); }
  // By declaration, for those with a column and no domain. If there are any, this reads the cases.
  std::map<std::size_t, Domain> infer_domains(Warnings& warnings);
  void spell_as(Spellings spellings);  // what that has found in another process
  // Borrows this. With shards, they set up the same problem from these two, and count their cases.
  learning::Cases open_for_fit(const FitBasis& basis, bool sums_rows);
  // Returns the sum of the weights.
  double read(FunctionRef<void(const learning::CaseBlock&)> visit);
  // After a fit: whether the column of variables()[i] is blank in every row.
  [[nodiscard]] bool is_empty(std::size_t i) const { return readings_[i].empty; }

 private:
  [[nodiscard]] RecordReader open() const;
  void require_weight(double total) const;
  double value_of(const Record& record, std::size_t i);

  const FitOptions& options_;
  const Model& model_;
  const Context& context_;
  std::size_t rows_before_;
  std::string name_{kCasesInMemory};
  std::filesystem::path path_;         // empty for cases in memory
  std::shared_ptr<const Spool> copy_;  // of a pipe, which can be read only once
  std::optional<CaseColumns> columns_;
  std::optional<std::size_t> weights_;
  Spellings inferred_;
  learning::Shards shards_;

  // How to read the cells of one of variables().
  struct Reading {
    const InferredColumn* inferred = nullptr;
    const Domain* domain = nullptr;
    std::unordered_map<std::string, double> known;
    bool empty = true;
  };
  std::vector<Reading> readings_;
};

}  // namespace sepset
