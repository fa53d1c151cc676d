#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/support/lists.hpp"

// Cases held in memory, and their division into the cells of a contingency table.
namespace sepset::structure {

using Set = std::vector<Index>;  // of columns, ascending

inline bool contains(const Set& set, Index v) { return std::ranges::binary_search(set, v); }
inline Set with(Set set, Index v) {
  set.insert(std::ranges::lower_bound(set, v), v);
  return set;
}
inline Set without(Set set, Index v) {
  std::erase(set, v);
  return set;
}

struct SetHash {
  std::size_t operator()(const Set& set) const;
};

struct Column {
  std::uint32_t states = 0;         // at most 255; 0 for measurements
  std::vector<std::uint8_t> codes;  // per row, if it has states. A blank is `states`.
  std::vector<double> numbers;      // per row, if not. A blank is NaN.

  [[nodiscard]] bool discrete() const { return states > 0; }
  [[nodiscard]] bool blank(std::size_t row) const {
    return discrete() ? codes[row] == states : std::isnan(numbers[row]);
  }
};

struct Sample {
  std::vector<Column> columns;
  std::vector<double> weights;  // per row, positive, in units
  double unit = 1;              // the cases that a weight of 1 stands for

  [[nodiscard]] std::size_t rows() const { return weights.size(); }
  [[nodiscard]] Index width() const { return static_cast<Index>(columns.size()); }
  [[nodiscard]] double cases() const;
  // The cases whose cell in this column is blank.
  [[nodiscard]] double blanks_in(Index column) const;
  // The joint states of the discrete ones among `set`.
  [[nodiscard]] double configurations(const Set& set) const;
  [[nodiscard]] Set discrete_in(Set set) const;
  [[nodiscard]] Set measured_in(Set set) const;
  // These rows, in this order.
  [[nodiscard]] Sample select(std::span<const Index> chosen) const;
};

// Sorts the rows and adds up the weights of equal ones, so that their order is forgotten.
Sample merge_equal_rows(const Sample& sample);

// A number for each row, equal where the rows agree on some discrete columns.
struct Labels {
  std::vector<Index> of_row;
  Index count = 1;  // above every label, and not far above the number of rows
};
// The rows that have a blank in any of `filled` get the label `count`. Any other blank is a state.
Labels label_rows(const Sample& sample, const Set& discrete, const Set& filled = {});

// The rows of each occupied cell.
class Cells {
 public:
  // Leaves out the rows whose label is `count`.
  explicit Cells(const Labels& labels);
  Cells(const Sample& sample, const Set& discrete) : Cells(label_rows(sample, discrete)) {}

  [[nodiscard]] std::size_t size() const { return starts_.size() - 1; }
  [[nodiscard]] std::span<const Index> operator[](std::size_t cell) const {
    return {rows_.data() + starts_[cell], rows_.data() + starts_[cell + 1]};
  }

 private:
  std::vector<Index> rows_;
  std::vector<Index> starts_;
};

}  // namespace sepset::structure
