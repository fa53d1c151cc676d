#include "runtime/engines/mcmc/conditionals/quadratic.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/engines/mcmc/conditionals/factors.hpp"

namespace sepset::continuous::conditionals {

const Terms* with_formula(const Piece& piece, Scalar formula) {
  Terms& terms = piece.store->terms.emplace_back();
  static_cast<Plate&>(terms) = piece;
  terms.formula = with_choices_outside(piece.store->builder, piece, formula);
  return &terms;
}

std::vector<VarId> variables_read(std::span<const Terms* const> groups) {
  std::vector<VarId> found;
  for (const Terms* terms : groups) {
    for (const formula::Node* node : formula::Order(terms->formula).nodes) {
      if (!is_leaf(*node)) continue;
      const IndexColumn& column = terms->scope[node->slot];
      const std::size_t first = found.size();
      found.resize(first + instances_to_visit(column, terms->count));
      column.read(0, std::span(found).subspan(first));
    }
  }
  std::ranges::stable_sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

Quadratic::Quadratic(std::span<const Terms* const> groups, const TermIndex& index)
    : unknowns_(variables_read(groups)),
      expansion_(groups, unknowns_, index.density.variable_count(), index.context),
      centre_(unknowns_.size()),
      offsets_(unknowns_.size()) {
  value_ = expansion_.expand(Buffer<double>(index.density.variable_count(), 0.0).data());
}

double Quadratic::centre_on(const double* point) {
  for (std::size_t j = 0; j < unknowns_.size(); ++j) centre_[j] = point[unknowns_[j]];
  value_ = expansion_.expand_gradient(point);
  return expansion_.work();
}

double Quadratic::at(const double* point, double& work) {
  constexpr double kLeastLeft = 1e-5;  // of the largest addend
  const sparse::SymmetricMatrix& matrix = hessian();
  const std::span<const double> slopes = gradient();
  double sum = value_;
  double size = std::abs(value_);
  for (Index j = matrix.size(); j-- > 0;) {
    const double offset = offsets_[j] = point[unknowns_[j]] - centre_[j];
    const double own = matrix.values[matrix.starts[j]] * offset / 2;
    double slope = slopes[j] + own;
    for (Index e = matrix.starts[j] + 1; e < matrix.starts[j + 1]; ++e)
      slope += matrix.values[e] * offsets_[matrix.rows[e]];
    sum += slope * offset;
    size += std::abs(own * offset);
  }
  if (std::abs(sum) >= size * kLeastLeft && std::isfinite(sum)) return sum;
  work += centre_on(point);
  return value_;
}

}  // namespace sepset::continuous::conditionals
