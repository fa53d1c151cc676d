#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/density/tape.hpp"
#include "runtime/sparse/matrix.hpp"
#include "runtime/support/context.hpp"

namespace sepset::continuous {

// The sum of some energies to second order in some of their numbers, the unknowns, with all other
// variables held: E(x + d) = energy + gradient' d + d' hessian d / 2. It is planned once and run at
// many points. A copy shares the plan, and may run on another thread.
class Expansion {
 public:
  // Borrows the groups. The unknowns are ascending, and are numbered in that order.
  Expansion(std::span<const Terms* const> groups, std::span<const VarId> unknowns, VarId variables,
            const Context& context, bool stores_hessian = true);
  // For one that does not store it yet, and has no copy.
  void store_hessian(const Context& context);

  // Returns the energy, which may be infinite or NaN.
  double expand(const double* point) { return run(point, true, nullptr); }
  // The same, but it leaves the Hessian as it is.
  double expand_gradient(const double* point) { return run(point, false, nullptr); }
  // Where the Hessian is not stored: this hands on its entries off the diagonal.
  double expand(const double* point, sparse::TakeBatch take) { return run(point, true, &take); }
  void list_entries(sparse::TakeBatch take) const;  // the same, without values
  // The Hessian's, after an `expand`.
  [[nodiscard]] Buffer<double> take_diagonal();
  [[nodiscard]] std::span<const double> gradient() const {
    return {gradient_.data(), gradient_.size() - 1};
  }
  // Its pattern never changes, and is there before the first `expand`.
  [[nodiscard]] const sparse::SymmetricMatrix& hessian() const { return hessian_; }
  [[nodiscard]] double work() const;  // in about nanoseconds

 private:
  struct Group;
  struct Plan;

  double run(const double* point, bool with_hessian, const sparse::TakeBatch* take);
  void add_curvatures(const Group& group, Tape& tape, const sparse::TakeBatch* take);

  std::shared_ptr<Plan> plan_;
  std::vector<Tape> tapes_;  // per group
  sparse::SymmetricMatrix hessian_;
  // Each has a last place for what belongs to variables that are held.
  Buffer<double> gradient_;
  Buffer<double> diagonal_;
  Buffer<double> products_;
};

// Whether the formula is a polynomial of degree at most 2 in the columns that are flagged, with
// coefficients that may depend on all else.
bool is_quadratic(Scalar formula, const std::vector<bool>& columns);

}  // namespace sepset::continuous
