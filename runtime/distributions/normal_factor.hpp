#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "runtime/formula/symbol.hpp"
#include "runtime/support/context.hpp"

// The energy of a MultiNormal whose covariance is known numbers.
namespace sepset::distributions {

inline constexpr double kAsymmetryShare = 1e-6;  // of the standard deviations' product
inline constexpr double kPivotShare = 0x1p-46;   // of a variance: a pivot below it is really 0
inline constexpr std::string_view kNotSymmetric =
    "a covariance matrix must be symmetric, but {} differs from its mirror across the diagonal";
inline constexpr std::string_view kNotDefinite =
    "a covariance matrix must be positive definite, but this one has a direction without a "
    "positive variance";

// constant + gradient . d + d' hessian d / 2, where d = u - centre.
struct Quadratic {
  double constant = 0;
  std::vector<double> centre;
  std::vector<double> gradient;
  std::vector<double> hessian;  // by columns; only the lower triangle counts
};

// K = L L'.
class NormalFactor {
 public:
  // Of the rows and columns `kept` of a square matrix, or of all if that is empty.
  explicit NormalFactor(std::span<const double> covariance, std::span<const std::size_t> kept = {});

  // What is wrong with the matrix, with {} for culprit(). The rest needs it to be empty.
  [[nodiscard]] std::string_view complaint() const { return complaint_; }
  [[nodiscard]] double culprit() const { return culprit_; }

  // At y - mean, in n^2 operations.
  [[nodiscard]] formula::Symbol energy(std::span<const formula::Symbol> residuals) const;
  // The total energy of rows whose y - mean is A u + c. `slopes` has the columns of A, and
  // `offsets` the c of each row. The `centre` is a value of u, or empty for the least-squares one.
  [[nodiscard]] Quadratic energy(std::span<const double> slopes, std::span<const double> offsets,
                                 std::span<const double> centre, const Context& context) const;

 private:
  std::size_t size_;
  std::vector<double> lower_;  // L, by columns
  double constant_ = 0;        // the energy at the mean
  std::string_view complaint_;
  double culprit_ = 0;
};

}  // namespace sepset::distributions
