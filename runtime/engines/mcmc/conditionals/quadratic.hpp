#pragma once

#include "runtime/density/expansion.hpp"
#include "runtime/engines/mcmc/conditionals/term_index.hpp"

namespace sepset::continuous::conditionals {

// The piece's instances with another formula. It lives as long as the piece's store.
const Terms* with_formula(const Piece& piece, Scalar formula);
// Those whose leaves are in the groups' formulas, ascending.
std::vector<VarId> variables_read(std::span<const Terms* const> groups);

// The sum of some polynomials of degree 2 whose coefficients are data, from sufficient statistics:
// its value, gradient and Hessian at a centre. A copy may run on another thread.
class Quadratic {
 public:
  Quadratic(std::span<const Terms* const> groups, const TermIndex& index);

  // Goes through the data. Returns its work.
  double centre_on(const double* point);
  // The sum. It moves the centre if that is too far away for the digits, and adds to `work`.
  double at(const double* point, double& work);
  [[nodiscard]] double work() const { return 5 + 1.5 * static_cast<double>(hessian().rows.size()); }

  [[nodiscard]] std::span<const VarId> unknowns() const { return unknowns_; }
  [[nodiscard]] std::span<const double> gradient() const { return expansion_.gradient(); }
  [[nodiscard]] const sparse::SymmetricMatrix& hessian() const { return expansion_.hessian(); }

 private:
  std::vector<VarId> unknowns_;
  Expansion expansion_;
  std::vector<double> centre_;
  std::vector<double> offsets_;
  double value_ = 0;
};

}  // namespace sepset::continuous::conditionals
