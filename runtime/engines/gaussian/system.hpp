#pragma once

#include <optional>
#include <span>

#include "runtime/density/expansion.hpp"
#include "runtime/density/request.hpp"
#include "runtime/engines/gaussian/constraints.hpp"
#include "runtime/sparse/cholesky.hpp"
#include "runtime/support/random.hpp"

namespace sepset::continuous::gaussian {

// The density's terms as a Gaussian in some of its variables, under linear constraints C x = d. It
// factors K = [A + C' C, C'; C, 0], whose inverse starts with the covariance. Adding C' C changes
// nothing where the constraints hold, and makes the first block positive definite.
class System {
 public:
  // Borrows the density. The unknowns are ascending. `point` has a start for them, and the values
  // of the others. Throws Failure if the posterior is improper.
  System(const Density& density, Buffer<VarId> unknowns, const LinearRows& rows,
         std::span<const Index> chosen, std::span<const double> point, const Context& context);

  // Moves the same point to the mean, and returns the energy there if that is needed. Only once.
  double minimize(std::span<double> point, bool needs_energy);
  // After that: throws Failure if constraints contradict each other.
  void require_consistent() const;
  // ln Z + the least energy.
  [[nodiscard]] double log_volume() const;

  // These take and give a number per unknown. `weights` become their product with the covariance;
  // the result is the variance of the weighted sum.
  double covariances_with(Buffer<double>& weights);
  // If this is its `last` use, the factor becomes the inverse; only unknowns() is left.
  [[nodiscard]] Buffer<double> variances(bool last);
  void draw_deviations(Buffer<double>& deviations, Random& random);

  [[nodiscard]] std::span<const VarId> unknowns() const { return unknowns_; }
  [[nodiscard]] const sparse::Cholesky& cholesky() const { return *cholesky_; }
  // False if variances and log Z may have fewer than six digits.
  [[nodiscard]] bool is_accurate() const { return accurate_; }

 private:
  // The direction d in which the factor is the closest to singular.
  struct Weakness {
    Buffer<double> direction;
    double curvature = 0;  // d' K d, where d' diag(K) d = 1
  };

  [[nodiscard]] Index size() const { return constraints_.variables() + constraints_.rows.size(); }
  [[nodiscard]] double expand(std::span<const double> point, bool constrained);
  [[nodiscard]] double newton_step(std::span<double> point, double& change);
  void require_finite(std::span<const double> point) const;
  [[nodiscard]] bool factor();
  void check_factor(bool factored, std::span<const double> point);
  [[nodiscard]] std::optional<bool> factor_doubled(std::span<const double> point);
  [[nodiscard]] Weakness weakness(bool factored);
  [[nodiscard]] double true_curvature(std::span<const double> direction,
                                      std::span<const double> point) const;
  [[noreturn]] void refuse_improper(std::span<const double> direction, double curvature) const;
  [[nodiscard]] double without_rounding(double variance, double least) const;

  const Density& density_;
  const Context& context_;
  Buffer<VarId> unknowns_;
  std::optional<Expansion> expansion_;  // until the mean is found
  std::optional<sparse::Cholesky> cholesky_;
  double energy_;            // where the expansion was last run
  Buffer<double> diagonal_;  // of K's first block; 1 in place of 0
  Constraints constraints_;
  std::optional<sparse::SymmetricMatrix> matrix_;  // K, with constraints or more digits
  Buffer<sparse::Doubled> doubled_;                // its values, if they need more digits
  std::optional<sparse::Cholesky> unconstrained_;  // of the first block
  Buffer<double> solution_;                        // with helpers and multipliers, if any
  Buffer<double> scratch_;
  double least_curvature_ = 0;
  bool accurate_ = true;
};

// For a direction in which the energy stays the same, or falls.
Failure improper(std::vector<VarId> loose, bool falls);

}  // namespace sepset::continuous::gaussian
