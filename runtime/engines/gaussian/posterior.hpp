#pragma once

#include <optional>
#include <span>

#include "runtime/engines/gaussian/system.hpp"

namespace sepset::continuous::gaussian {

// The joint distribution of the hidden numbers, and of the outputs and predictions that are linear
// and Gaussian in them, which are said to be downstream.
class Posterior {
 public:
  // Borrows the density. `extra` are more outputs, whose children are the variables from the
  // density's last to `end`. log_z() and marginal_energy() need the energy.
  Posterior(const Density& density, std::span<const Terms> extra, VarId end, bool needs_energy,
            const Context& context);

  // Whether the variable is one of these, or observed.
  [[nodiscard]] bool covers(VarId v) const { return kinds_[v] > Kind::unplaced; }
  [[nodiscard]] std::span<const double> means() const { return means_; }
  // Per variable; only those that are wanted and covered have a meaning. If this is the
  // `last` use of the linear system, it is freed: only the means and the rows are left.
  [[nodiscard]] Buffer<double> variances(const VarRanges& wanted, bool last);
  // False where the variance of v may have left the range of a double, though its root has not.
  [[nodiscard]] bool is_in_range(VarId v, double variance) const;
  [[nodiscard]] bool has_extreme_rows() const;  // whether that can happen at all
  // Fills in the rows and columns of the targets that are covered.
  void covariance(std::span<const VarId> targets, std::span<double> matrix);
  [[nodiscard]] double log_z() const;
  // -ln of Z times the targets' density at their mean.
  [[nodiscard]] double marginal_energy(const VarRanges& targets) const;
  // Writes the hidden variables, and those of Density::definitions.
  void draw(std::span<double> point, Random& random);

  [[nodiscard]] const LinearRows& rows() const { return rows_; }
  [[nodiscard]] Index row_of(VarId downstream) const { return rows_of_[downstream]; }
  [[nodiscard]] double solve_work() const { return system_->cholesky().solve_work(); }
  [[nodiscard]] bool is_accurate() const { return accurate_; }

 private:
  // One that is unplaced has a row, but is not known to be downstream.
  enum class Kind : std::uint8_t { other, unplaced, observed, unknown, downstream };

  void order_downstream();
  [[nodiscard]] bool is_extreme(Index row) const;
  // Leaves the covariances of the unknowns with v in `weights_`, and returns its variance. Lists
  // the rows that it depends on, with the covariance of each one's noise with v.
  double trace_back(VarId v, std::vector<Multiple>& noises);
  void solve_if_cheaper(Buffer<VarId>& wanted, std::span<const double> costs,
                        Buffer<double>& variances);
  [[nodiscard]] std::vector<Index> ancestors_of(std::span<const VarId> variables) const;
  [[nodiscard]] Buffer<VarId> unknowns_with(std::span<const Index> downstream) const;

  const Density& density_;
  const Context& context_;
  Buffer<Kind> kinds_;
  Buffer<double> means_;
  LinearRows rows_;
  std::vector<Index> definitions_;  // the first rows
  std::vector<Index> downstream_;   // rows, parents first
  Buffer<Index> rows_of_;           // per variable; set only where it has one
  Buffer<Index> ranks_;             // per row, in `downstream_`
  std::optional<System> system_;
  double energy_ = 0;
  bool accurate_ = true;
  Buffer<double> adjoints_;  // per variable, 0 between uses
  Buffer<double> weights_;
};

}  // namespace sepset::continuous::gaussian
