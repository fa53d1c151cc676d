#pragma once

#include <memory>
#include <optional>
#include <span>

#include "runtime/sparse/matrix.hpp"
#include "runtime/support/context.hpp"

namespace sepset::sparse {

// P A P' = L L', planned once for all the matrices of one pattern. A copy shares the plan, and may
// run on another thread.
class Cholesky {
 public:
  // Chooses the order and the method. Throws NoAnswer (too_large) past the memory limit.
  Cholesky(const SymmetricMatrix& pattern, const Context& context);

  // Of a factorization, in about nanoseconds.
  [[nodiscard]] double work() const;
  // False unless the matrix, with `shift` added to its diagonal, is positive definite by more than
  // rounding. `shift` is empty or has a number per row.
  [[nodiscard]] bool factor(std::span<const double> values, std::span<const double> shift = {});

  // b becomes A^-1 b.
  void solve(std::span<double> b);
  // Independent standard normals become a draw from Normal(0, A^-1).
  void colour(std::span<double> noise);
  [[nodiscard]] double log_determinant() const;
  // The entries of A^-1 where A has entries, in the order of its values.
  [[nodiscard]] Buffer<double> selected_inverse();
};

}  // namespace sepset::sparse
