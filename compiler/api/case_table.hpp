#pragma once

#include <map>

#include "compiler/api/cases.hpp"
#include "compiler/api/results.hpp"

namespace sepset {

// The answers to many cases: a row for each, and a column for each number or state.
struct CaseTable {
  enum class Status : std::uint8_t { exact, approximate, unsettled, failed };

  std::size_t rows = 0;
  Buffer<double> numbers;  // column by column. A state is its position, and NaN is no result
  std::vector<Status> status;
  std::map<std::size_t, std::string> errors;  // by row
};

// The same queries on any number of tables of cases that have one header. It plans once, and
// threads may share it.
class CaseTabulator {
 public:
  struct Column {
    std::string name;                // "lung=yes", "mu.sd", "x[0]"
    const Domain* states = nullptr;  // if it holds those
  };

  // The queries and the engine are as for select_queries, and `echo` as for CaseColumns. Throws
  // InputError, also for a query whose answer is more than a row.
  CaseTabulator(Program program, const std::vector<std::string>& queries, const std::string& engine,
                std::vector<std::string> header, const std::vector<std::string>& echo);
  CaseTabulator(const CaseTabulator&) = delete;
  CaseTabulator& operator=(const CaseTabulator&) = delete;

  [[nodiscard]] const Warnings& warnings() const { return warnings_; }
  [[nodiscard]] const std::vector<Column>& columns() const { return columns_; }
  [[nodiscard]] bool draws() const;  // whether a row's answer depends on its number
  // Positions in the header.
  [[nodiscard]] const std::vector<std::size_t>& observed() const { return cases_->observed(); }
  [[nodiscard]] const std::vector<std::size_t>& echoed() const { return echoed_; }

  // `cells` are the observed() columns. A row's samples, and its line in an error, go by its number
  // after `rows_before`. A row without an answer throws, unless it is to `keep_going`.
  [[nodiscard]] CaseTable tabulate(std::span<const MemoryColumn> cells, std::size_t rows,
                                   std::size_t rows_before, bool keep_going) const;

 private:
  // The columns of one target, or of a whole answer that has none.
  struct Block {
    std::optional<TargetResult> target;
    std::size_t first = 0;
    std::size_t width = 0;
  };
  class RowCells;

  void lay_out(const Query& query, const Evidence& evidence);
  void add_columns(const TargetResult& target, const std::string& prefix);
  void fill(std::size_t q, const Answer& answer, std::span<const double> case_values,
            const RowCells& row) const;
  void fill_observed(const Block& block, std::span<const double> case_values,
                     const RowCells& row) const;

  Program program_;
  Warnings warnings_;
  std::vector<Query> queries_;
  std::optional<CaseColumns> cases_;
  std::vector<std::size_t> echoed_;
  std::map<VarId, std::size_t> position_of_;  // among a case's values
  std::optional<CaseSolver> solver_;
  std::vector<Column> columns_;
  std::vector<std::vector<Block>> blocks_;  // per query
};

// The rest of a file, as texts that are read as its cells would be.
std::vector<MemoryColumn> read_columns(RecordReader reader, const Context& context);

}  // namespace sepset
