#include "runtime/sparse/dominant.hpp"

#include <Eigen/IterativeLinearSolvers>
#include <algorithm>
#include <cmath>

namespace sepset::sparse {
namespace {

using LowerMap = Eigen::Map<const Eigen::SparseMatrix<double>>;

LowerMap lower_with(const SymmetricMatrix& pattern, const Buffer<double>& values) {
  return {pattern.size(),
          pattern.size(),
          std::ssize(values),
          reinterpret_cast<const int*>(pattern.starts.data()),
          reinterpret_cast<const int*>(pattern.rows.data()),
          values.data()};
}

// Improves x until `done` accepts its residual. In rounds, so that it can be stopped.
bool iterate_until(const LowerMap& lower, const Eigen::VectorXd& b, Eigen::VectorXd& x,
                   double tolerance, std::size_t most_iterations,
                   FunctionRef<bool(const Eigen::VectorXd&)> done, const Context& context) {
  constexpr Eigen::Index kWorkPerRound = 2e9;
  Eigen::ConjugateGradient<Eigen::SparseMatrix<double>> solver(lower);
  solver.setMaxIterations(std::clamp<Eigen::Index>(kWorkPerRound / lower.nonZeros(), 30, 500));
  for (std::size_t spent = 0; spent < most_iterations; spent += solver.iterations() + 10) {
    if (done(b - lower.selfadjointView<Eigen::Lower>() * x)) return true;
    context.throw_if_stopped();
    x = solver.setTolerance(tolerance).solveWithGuess(b, x);
    if (solver.info() == Eigen::Success) tolerance /= 10;
  }
  return false;
}

}  // namespace

std::optional<Buffer<double>> solve_dominant(const SymmetricMatrix& matrix,
                                             std::span<const double> b, std::size_t most_iterations,
                                             const Context& context) {
  constexpr double kAccuracy = 1e-9;
  constexpr double kVectors = 11;
  const Index size = matrix.size();
  require_entries(static_cast<double>(matrix.values.size()) + kVectors * size, sizeof(double),
                  context);
  Eigen::VectorXd diagonal(size);
  for (Index j = 0; j < size; ++j) diagonal[j] = matrix.values[matrix.starts[j]];
  if (!(diagonal.array() > 0).all()) return std::nullopt;

  Eigen::VectorXd u = Eigen::VectorXd::Ones(size);
  Eigen::VectorXd margin;  // M u
  {
    Buffer<double> values(matrix.values.size());
    std::ranges::transform(matrix.values, values.begin(), [](double a) { return -std::abs(a); });
    for (Index j = 0; j < size; ++j) values[matrix.starts[j]] = diagonal[j];
    const auto proves = [&](const Eigen::VectorXd& residual) {
      margin = diagonal - residual;
      // Far above what rounding could have added.
      return (u.array() > 0).all() && (margin.array() > 1e-3 * diagonal.array()).all() &&
             u.maxCoeff() < 1e9;
    };
    if (!iterate_until(lower_with(matrix, values), diagonal, u, 1e-3, most_iterations, proves,
                       context))
      return std::nullopt;
  }
  Eigen::VectorXd x = Eigen::VectorXd::Zero(size);
  const auto close = [&](const Eigen::VectorXd& residual) {
    const double worst = (residual.array().abs() / margin.array()).maxCoeff<Eigen::PropagateNaN>();
    return worst * u.maxCoeff() <= kAccuracy * x.lpNorm<Eigen::Infinity>();
  };
  if (!iterate_until(lower_with(matrix, matrix.values),
                     Eigen::Map<const Eigen::VectorXd>(b.data(), size), x, kAccuracy / 10,
                     most_iterations, close, context))
    return std::nullopt;
  return Buffer<double>(x.begin(), x.end());
}

}  // namespace sepset::sparse
