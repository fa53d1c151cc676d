#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/api/program.hpp"
#include "compiler/data/records.hpp"

namespace sepset {

// Whether a case's value for `v` would give the query's answer away: `v` by itself is a target or
// what an `information` is about, or the only variable of an event. An element of
// an array that is a target as a whole is evidence.
bool is_withheld(const Model& model, const Query& query, VarId v);

// The same queries under many rows of evidence, planned once wherever the engine is exact and the
// rows' variables are discrete. Borrows the program and the queries.
class CaseSolver {
 public:
  // `columns` are distinct. A row's layer lies over the program's evidence, under each query's.
  // Each query is answered as it would be alone, without the columns that are withheld from it.
  CaseSolver(const Program& program, std::span<const Query> queries, std::vector<VarId> columns);

  // `row` has a value (as in Evidence) or Evidence::kUnobserved per column. Rows of different
  // `number` get independent samples. A query without an answer gets its `failure` set; throws
  // InputError for a wrong row, and NoAnswer if all queries fail for one cause.
  [[nodiscard]] std::vector<Answer> solve(std::span<const double> row, std::size_t number) const;
  // Whether one call of solve() per thread, all at once, stays within the memory limit.
  [[nodiscard]] bool concurrent() const { return concurrent_; }
  // The memory of the largest plan, if one plan serves all the rows of each query.
  [[nodiscard]] std::optional<double> planned_bytes() const;

 private:
  struct Plan;

  [[nodiscard]] Answer answer(std::size_t q, std::span<const double> row, std::size_t number) const;
  [[nodiscard]] Evidence evidence_of(std::size_t q, std::span<const double> row) const;
  [[nodiscard]] std::shared_ptr<const Plan> plan(std::size_t q) const;

  const Program* program_;
  std::span<const Query> queries_;
  std::vector<VarId> columns_;
  std::vector<std::vector<std::size_t>> shown_;     // per query: the columns that it sees
  std::vector<std::shared_ptr<const Plan>> plans_;  // null: each row is lowered and solved anew
  bool concurrent_ = true;
};

// Opens a file of cases, whose header is the row that names the model's variables. Errors use
// `name`, if there is one, in place of the path.
RecordReader open_cases(const std::filesystem::path& path, const Model& model,
                        const std::string& name = {});

// What the columns of a file of cases mean for a model and its queries. Borrows the model.
class CaseColumns {
 public:
  // A fit ignores what is echoed, and a table has only the echoes that were asked for.
  enum class Purpose : std::uint8_t { answering, fitting, tabulating };

  // The columns named in `echo` are never evidence, and never taken for a misspelling. Throws
  // InputError if two columns name one variable, none names any, or one nearly spells a variable
  // that has no column.
  CaseColumns(std::string file, std::vector<std::string> header, const Model& model,
              std::span<const Query> queries, Warnings& warnings,
              std::span<const std::string> echo = {}, Purpose purpose = Purpose::answering);

  [[nodiscard]] const std::string& file() const { return file_; }
  [[nodiscard]] const std::vector<std::string>& header() const { return header_; }
  // The columns that are not evidence for every query.
  [[nodiscard]] const std::vector<std::size_t>& echoed() const { return echoed_; }
  // Per column: whether it is one of `names`. Throws InputError for a name that none has.
  [[nodiscard]] std::vector<bool> find_columns(std::span<const std::string> names) const;
  [[nodiscard]] const std::vector<VarId>& variables() const { return variables_; }
  // The column of each of variables().
  [[nodiscard]] const std::vector<std::size_t>& observed() const { return observed_; }
  // A value or Evidence::kUnobserved for each of variables(), or for one. Throws InputError.
  [[nodiscard]] std::vector<double> values(const Record& record) const;
  [[nodiscard]] double value(const Record& record, std::size_t i) const;

 private:
  void warn_of_overrides(std::span<const Query> queries, Warnings& warnings) const;

  std::string file_;
  std::vector<std::string> header_;
  const Model* model_;
  bool fitting_;
  std::vector<std::size_t> echoed_;
  std::vector<std::size_t> observed_;
  std::vector<VarId> variables_;  // per observed column
};

}  // namespace sepset
