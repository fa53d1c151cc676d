#pragma once

#include <optional>

#include "runtime/learning/structure/sample.hpp"

// Least squares on the rows of one cell.
namespace sepset::structure {

// The means of some measured columns, and their sums of products about those means.
struct Moments {
  Moments() = default;
  Moments(const Sample& sample, std::span<const Index> rows, std::span<const Index> columns);

  // Of the columns at these positions.
  [[nodiscard]] Moments select(std::span<const Index> positions) const;
  // The position of the first column that is a linear function of those before it.
  [[nodiscard]] std::optional<Index> first_redundant() const;

  double cases = 0;
  std::vector<double> means;
  std::vector<double> products;  // a square matrix
};

// Of the last column on the others and a constant.
struct Regression {
  explicit Regression(const Moments& moments);

  std::vector<double> slopes;
  double intercept = 0;
  double squares = 0;    // of the residuals; 0 if they are only rounding errors
  std::size_t rank = 1;  // the coefficients that the rows determine
};

}  // namespace sepset::structure
