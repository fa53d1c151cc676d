#include "runtime/learning/structure/regression.hpp"

#include <Eigen/Core>
#include <cmath>

namespace sepset::structure {
namespace {

struct Swept {
  Eigen::MatrixXd matrix;  // its last row has the slopes, and then the residuals' squares
  std::vector<bool> redundant;
};

// Gauss-Jordan steps, in order, which pass over a column that those before it determine.
Swept sweep(const Moments& moments) {
  constexpr double kRounding = 1e-11;
  const auto size = static_cast<Eigen::Index>(moments.means.size());
  const Eigen::Map<const Eigen::MatrixXd> products(moments.products.data(), size, size);
  Swept swept{products};
  Eigen::MatrixXd& matrix = swept.matrix;
  for (Eigen::Index pivot = 0; pivot < size; ++pivot) {
    swept.redundant.push_back(matrix(pivot, pivot) <= kRounding * products(pivot, pivot));
    if (swept.redundant.back() || pivot + 1 == size) continue;
    matrix.col(pivot) /= double{matrix(pivot, pivot)};
    for (Eigen::Index i = 0; i < size; ++i) {
      if (i != pivot) matrix.col(i) -= double{matrix(pivot, i)} * matrix.col(pivot);
    }
  }
  return swept;
}

}  // namespace

Moments::Moments(const Sample& sample, std::span<const Index> rows, std::span<const Index> columns)
    : means(columns.size()), products(columns.size() * columns.size()) {
  double weight = 0;
  for (const Index row : rows) weight += sample.weights[row];
  cases = weight * sample.unit;
  for (std::size_t c = 0; c < columns.size(); ++c) {
    // Measured from the first value, a constant column has exactly no spread.
    const std::vector<double>& x = sample.columns[columns[c]].numbers;
    for (const Index row : rows) means[c] += sample.weights[row] * (x[row] - x[rows[0]]);
    means[c] = x[rows[0]] + means[c] / weight;
  }
  constexpr std::size_t kBlock = 256;
  const auto width = static_cast<Eigen::Index>(columns.size());
  Eigen::Map<Eigen::MatrixXd> sums(products.data(), width, width);
  for (; !rows.empty(); rows = rows.subspan(std::min(kBlock, rows.size()))) {
    Eigen::VectorXd roots(std::min(kBlock, rows.size()));
    Eigen::MatrixXd block(roots.size(), width);
    for (Eigen::Index i = 0; i < roots.size(); ++i) {
      roots[i] = std::sqrt(sample.weights[rows[i]] * sample.unit);
    }
    for (Eigen::Index c = 0; c < width; ++c) {
      const std::vector<double>& x = sample.columns[columns[c]].numbers;
      for (Eigen::Index i = 0; i < roots.size(); ++i) {
        block(i, c) = roots[i] * (x[rows[i]] - means[c]);
      }
      for (Eigen::Index d = 0; d <= c; ++d)
        sums(d, c) = sums(c, d) += block.col(c).dot(block.col(d));
    }
  }
}

Moments Moments::select(std::span<const Index> positions) const {
  Moments some;
  some.cases = cases;
  some.means.reserve(positions.size());
  some.products.reserve(positions.size() * positions.size());
  for (const Index i : positions) {
    some.means.push_back(means[i]);
    for (const Index j : positions) some.products.push_back(products[i * means.size() + j]);
  }
  return some;
}

std::optional<Index> Moments::first_redundant() const {
  const std::vector<bool> redundant = sweep(*this).redundant;
  const auto found = std::ranges::find(redundant, true);
  return found == redundant.end() ? std::nullopt : std::optional<Index>(found - redundant.begin());
}

Regression::Regression(const Moments& moments) : intercept(moments.means.back()) {
  const auto [matrix, redundant] = sweep(moments);
  const Eigen::Index last = matrix.rows() - 1;
  squares = redundant.back() ? 0 : matrix(last, last);
  for (Eigen::Index i = 0; i < last; ++i) {
    slopes.push_back(redundant[i] ? 0 : matrix(last, i));
    intercept -= slopes[i] * moments.means[i];
    rank += redundant[i] ? 0 : 1;
  }
}

}  // namespace sepset::structure
