#pragma once

#include <span>

#include "runtime/engines/gaussian/rows.hpp"

namespace sepset::continuous::gaussian {

// Linear rows as C x = d, ready for sparse::Cholesky. x has the unknowns and then some helpers: the
// noise of each row that has one, and partial sums, which keep the rows short.
struct Constraints {
  // Of the `chosen` rows. What is no unknown has its value in `point`. `diagonal` is that of the
  // unknowns' precision.
  Constraints(const LinearRows& all, std::span<const Index> chosen, std::span<const VarId> unknowns,
              std::span<const double> point, std::span<const double> diagonal);

  Index unknown_count;
  Buffer<double> helpers;  // the precision of each: 1 or 0
  ListsOf<Multiple, std::size_t> rows;
  Buffer<double> values;   // d
  Buffer<double> sizes;    // of the numbers that went into d
  Buffer<double> scales;   // what each row has been multiplied by
  Buffer<VarId> children;  // whose definition it comes from
  Buffer<Index> anchors;

  [[nodiscard]] Index variables() const {
    return unknown_count + static_cast<Index>(helpers.size());
  }

 private:
  Index new_helper(double precision);
  void add_row(std::span<const Multiple> row, double value, double size, VarId child);
  void scale(std::span<const double> precisions);
  void find_anchors(Buffer<double> precisions);
};

inline constexpr std::size_t kLongestConstraint = 128;

}  // namespace sepset::continuous::gaussian
