#pragma once

#include <map>
#include <optional>

#include "compiler/api/cases.hpp"
#include "compiler/data/columns.hpp"
#include "runtime/learning/problem.hpp"

namespace sepset {

// The cases of a fit, read as often as is needed and a block at a time. Borrows all its arguments.
// Throws InputError for a wrong header, row or cell.
class FitCases {
 public:
  FitCases(const FitOptions& options, const Model& model, const Context& context,
           Warnings& warnings);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::vector<VarId>& variables() const { return columns_->variables(); }
  // By declaration, for those with a column and no domain. If there are any, this reads the cases.
  std::map<std::size_t, Domain> infer_domains(Warnings& warnings);
  void read(FunctionRef<void(const learning::CaseBlock&)> visit);
  // After that: whether the column of variables()[i] is blank in every row.
  [[nodiscard]] bool is_empty(std::size_t i) const { return readings_[i].empty; }

 private:
  [[nodiscard]] RecordReader open() const;
  // With its weight, each row that has a cell that is not empty.
  void for_each_row(FunctionRef<void(const Record&, double)> visit) const;
  double value_of(const Record& record, std::size_t i);

  const FitOptions& options_;
  const Model& model_;
  const Context& context_;
  std::string name_ = "the cases in memory";
  std::filesystem::path path_;         // empty for cases in memory
  std::shared_ptr<const Spool> copy_;  // of a pipe, which can be read only once
  std::optional<CaseColumns> columns_;
  std::optional<std::size_t> weights_;
  std::map<std::size_t, InferredColumn> inferred_;  // by declaration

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
