#include "runtime/learning/positive_definite.hpp"

#include <Eigen/Cholesky>

namespace sepset::learning {

bool is_positive_definite(std::span<const double> matrix, std::size_t order) {
  const auto n = static_cast<Eigen::Index>(order);
  const Eigen::Map<const Eigen::MatrixXd> whole(matrix.data(), n, n);
  return whole.allFinite() && Eigen::LLT<Eigen::MatrixXd>(whole).info() == Eigen::Success;
}

}  // namespace sepset::learning
