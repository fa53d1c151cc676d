#pragma once

#include <memory>
#include <optional>
#include <span>

#include "runtime/sparse/doubled.hpp"
#include "runtime/sparse/matrix.hpp"
#include "runtime/support/context.hpp"

namespace sepset::sparse {

class Layout;

// P A P' = L D L', planned once for all the matrices of one pattern. A copy shares the plan, and
// may run on another thread.
class Cholesky {
 public:
  // Chooses the order and the method. Throws NoAnswer (too_large) past the memory limit.
  //
  // With `anchors`, the matrix is [H C'; C 0], with a row of C for each, scaled so that H - C' C is
  // positive semidefinite. An anchor is a column, and those rows that have one are triangular in
  // these columns, which no other row has. A row with kNone is dropped if others imply it.
  Cholesky(const SymmetricMatrix& pattern, const Context& context,
           std::span<const Index> anchors = {});
  // One that can `factor_doubled`, unless that would pass the memory limit or `most_work`.
  static std::optional<Cholesky> for_doubled(const SymmetricMatrix& pattern, const Context& context,
                                             std::span<const Index> anchors, double most_work);
  // For a matrix that is never stored, but added straight to the factor; no value unless its rows
  // are short in an order that is plain to see. It has no `factor` and no `selected_inverse`.
  static std::optional<Cholesky> for_chain(Index size, EachBatch each_batch,
                                           const Context& context);

  // Of a factorization, in about nanoseconds.
  [[nodiscard]] double work() const;
  // False unless the matrix, with `shift` added to its diagonal, is positive definite by more than
  // rounding. `shift` is empty or has a number per row.
  [[nodiscard]] bool factor(std::span<const double> values, std::span<const double> shift = {});
  // The same in two steps, for a chain.
  void assemble(EachBatch each_batch);
  [[nodiscard]] bool factor_assembled(std::span<const double> diagonal);
  // With twice the digits, for a matrix that is singular to a double. Only L and D are rounded.
  [[nodiscard]] bool factor_doubled(std::span<const Doubled> values);

  // b becomes A^-1 b.
  void solve(std::span<double> b);
  // Independent standard normals become a draw from Normal(0, A^-1). Not with constraints.
  void colour(std::span<double> noise);
  [[nodiscard]] double log_determinant() const;  // of its absolute value
  // The entries of A^-1 where A has entries, in the order of its values.
  [[nodiscard]] Buffer<double> selected_inverse();
  [[nodiscard]] Buffer<double> inverse_diagonal() const&;
  [[nodiscard]] Buffer<double> inverse_diagonal() &&;  // in the factor's own memory

  // After `factor` has failed: a direction d in which d' A d is not positive.
  [[nodiscard]] Buffer<double> failed_direction() const;
  [[nodiscard]] Index failed_row() const;
  // D, by the rows of A. A row that failed or was dropped has an infinite one.
  [[nodiscard]] Buffer<double> pivots() const;
  [[nodiscard]] std::string_view method() const;  // "banded" or "supernodal"
  [[nodiscard]] double solve_work() const;

 private:
  struct Plan;

  Cholesky(std::unique_ptr<Layout> layout, const SymmetricMatrix& pattern, const Context& context,
           std::span<const Index> anchors);
  [[nodiscard]] Buffer<double> inverse() const;  // laid out as the factor is
  void read_diagonal(std::span<const double> entries, Buffer<double>& diagonal) const;
  void bound_pivots(double rounding);

  std::shared_ptr<const Plan> plan_;
  Buffer<double> factor_;
  Buffer<double> reciprocals_;  // of D
  Buffer<double> permuted_;
  Index failed_ = kNone;
};

}  // namespace sepset::sparse
