#pragma once

#include <optional>
#include <span>

#include "runtime/sparse/multigrid.hpp"
#include "runtime/support/function_ref.hpp"

namespace sepset::sparse {

// Solves A x = b on a grid, with a multigrid as the preconditioner. What fails here is left to
// Cholesky: the matrix is then not positive definite, or nearly so, or the iteration is too slow.
class ConjugateGradients {
 public:
  // An axis that wraps has at least three sites. `shift` is empty, or is added to the diagonal.
  // Borrows the context.
  static std::optional<ConjugateGradients> of(Stencil matrix, std::span<const double> shift,
                                              const Context& context);

  // Shows that the matrix is positive definite, and finds how far a residual can hide an error.
  // Without a positive entry off the diagonal that is a proof. Else a random right side stands for
  // all, which misses a singular matrix with a chance of about 1e-5.
  [[nodiscard]] bool certify();
  // After `certify`: b becomes x, to within about 1e-9 of its largest element. A failure
  // spoils b.
  [[nodiscard]] bool solve(std::span<double> b);
  // The same until the residual, in the preconditioner's norm, has shrunk by `tolerance`.
  [[nodiscard]] bool solve_roughly(std::span<double> b, double tolerance);

  // After `certify`: about the greatest error, per greatest residual over the diagonal.
  [[nodiscard]] double amplification() const { return amplification_; }
  // About the greatest entry.
  [[nodiscard]] double scale_of_diagonal() const { return 1 / scale_; }
  // Whether the last failure was only for want of iterations.
  [[nodiscard]] bool ran_out() const { return ran_out_; }
  // Of all solves so far.
  [[nodiscard]] std::size_t iterations() const { return iterations_; }

 private:
  struct Progress {
    std::size_t iterations = 0;
    double x = 0;         // the greatest magnitude; or a bound on it, if x is not kept
    double residual = 0;  // the greatest, over the diagonal
    double step = 0;      // the greatest change of an element
    double shrunk = 1;    // the residual's norm before the step, over the first
  };
  using Test = FunctionRef<bool(const Progress&)>;

  ConjugateGradients(SplitStencil<double> matrix, double scale, Multigrid multigrid,
                     const Context& context);
  [[nodiscard]] bool solve_until(std::span<double> b, Test done);
  [[nodiscard]] bool iterate(std::span<double> x, double unit, Test done);
  [[nodiscard]] bool has_positive_couplings() const;
  [[nodiscard]] double least_dominance();
  template <class Share>
  void set_residual(Share share);
  [[nodiscard]] std::vector<double> per_band(
      FunctionRef<double(const Krylov&, int, int)> work) const;
  [[nodiscard]] double reduce_residual(double alpha);
  [[nodiscard]] double add_direction(std::span<double> x, double alpha) const;
  template <class Visit>
  void for_each_row(Visit visit) const;

  const Context* context_;
  SplitStencil<double> matrix_;  // times `scale_`
  double scale_;
  Multigrid multigrid_;
  Buffer<float> remainder_;  // the residual, less the multigrid's right side
  Buffer<float> direction_;
  std::vector<Krylov> parts_;
  double amplification_ = 0;
  std::size_t iterations_ = 0;
  bool ran_out_ = false;
};

}  // namespace sepset::sparse
