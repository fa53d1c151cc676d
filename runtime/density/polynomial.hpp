#pragma once

#include <unordered_map>
#include <vector>

#include "runtime/density/density.hpp"

namespace sepset::continuous {

// The degree of a formula and its parts in the columns that are flagged.
class Polynomial {
 public:
  static constexpr int kHigher = 3;  // above 2, or no polynomial

  Polynomial(formula::Builder& builder, Scalar formula, const std::vector<bool>& columns);

  // The same function, with |u|^2 and sqrt(u)^2 multiplied out, so that its derivatives hold at 0.
  [[nodiscard]] Scalar formula() const { return formula_; }
  [[nodiscard]] int degree() const { return part(formula_).degree; }
  // How often a part of formula() mentions the columns, up to 1,000, if it is linear; else 0.
  [[nodiscard]] int linear_width(const formula::Node& node) const;

 private:
  struct Part {
    int degree = 0;
    int width = 0;
    // If the node is a multiple of an `abs` or a `sqrt`: that, and the factor.
    const formula::Node* root = nullptr;
    Scalar factor;
  };

  [[nodiscard]] Part part(Scalar formula) const;
  [[nodiscard]] int degree_of(const formula::Node& node) const;
  Scalar noted(formula::Builder& builder, Scalar formula);
  Scalar without_roots(formula::Builder& builder, Scalar formula);

  std::unordered_map<const formula::Node*, Part> parts_;  // but those of degree 0
  Scalar formula_;
};

}  // namespace sepset::continuous
