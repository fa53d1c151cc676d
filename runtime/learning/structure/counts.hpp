#pragma once

#include <map>
#include <unordered_map>

#include "runtime/learning/structure/sample.hpp"
#include "runtime/learning/structure/settings.hpp"
#include "runtime/support/buffer.hpp"
#include "runtime/support/context.hpp"

namespace sepset::structure {

// The score of a discrete family is F(parents and child) - F(parents), less BIC's penalty. F sums
// over the cells of a table, with n cases each: n ln n for BIC, and for BDeu with q cells and an
// equivalent sample size of 1, ln Gamma(n + 1/q) - ln Gamma(1/q).
//
// One pass over the rows gives F for a set and for that set with each other column. A row is a
// vector of bytes, one for each state but the last of each column, that holds the row's weight at
// its states: the sum of a cell's rows is that cell's part of all those tables.
class CellSums {
 public:
  // Borrows the sample, which has no blanks.
  CellSums(const Sample& sample, StructureScore score, const Context& context);

  double of(const Set& set);
  // F(set and v) for each discrete column v. It is valid until the next call.
  const std::vector<double>& extended(const Set& set);
  // Of counting so far, in bytes read or their equivalent.
  [[nodiscard]] double work() const { return work_; }

 private:
  // A cell's term, by its weight.
  struct Term {
    double operator()(double weight) const;
    [[nodiscard]] double compute(double weight) const;

    double unit;
    double least;  // less than any row weighs: what rounding leaves of an empty cell
    double prior;  // 0 for BIC
    std::vector<double> table;
  };
  // Some columns, whose bytes are stored together.
  struct Panel {
    Set columns;
    std::size_t stride = 0;
    Buffer<std::uint8_t> bytes;
    std::vector<double> totals;  // of all rows
  };

  void fill(Panel& panel) const;
  double add_rows(const Panel& panel, std::span<const Index> rows, std::span<double> counts) const;
  void sum_panel(const Panel& panel, const Cells& cells, std::span<const Term* const> terms,
                 std::vector<double>& sums) const;
  const Term& term_for(double cells);

  const Sample& sample_;
  StructureScore score_;
  const Context& context_;
  std::vector<std::uint8_t> light_;  // per row: its weight, or 0 if that does not fit a byte
  double total_ = 0;
  double least_;
  std::vector<Panel> panels_;
  std::size_t row_bytes_ = 0;
  std::map<double, Term> terms_;
  std::unordered_map<Set, std::vector<double>, SetHash> known_;
  double work_ = 0;
};

}  // namespace sepset::structure
