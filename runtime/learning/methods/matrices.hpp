#pragma once

// Only for this folder's sources: Eigen is slow to compile.
#include <Eigen/Cholesky>
#include <Eigen/Core>

namespace sepset::learning {

using Matrix = Eigen::MatrixXd;

// Numbers that are stored by rows.
template <class Number>
auto matrix_at(Number* numbers, std::size_t order) {
  using ByRows = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const auto size = static_cast<Eigen::Index>(order);
  return Eigen::Map<std::conditional_t<std::is_const_v<Number>, const ByRows, ByRows>>(numbers,
                                                                                       size, size);
}

// The lower factor; all 0 unless the matrix is positive definite.
inline Matrix cholesky(const Matrix& matrix) {
  const Eigen::LLT<Matrix> factors(matrix);
  if (factors.info() != Eigen::Success) return Matrix::Zero(matrix.rows(), matrix.cols());
  return factors.matrixL();
}

}  // namespace sepset::learning
