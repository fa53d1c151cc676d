#pragma once

#include <vector>

#include "compiler/lowering/finite_part.hpp"
#include "compiler/lowering/inlining.hpp"

namespace sepset::semantics {

// A model's terms as a fit sees them: with the definitions of numbers written into their readers.
// Borrows the model.
class FittingTerms {
 public:
  FittingTerms(const Model& model, FunctionRef<bool(VarId)> is_observed);

  // The terms that stand for this one. A definition is left only where it is recursive or observed.
  [[nodiscard]] std::vector<Term> operator()(const Term& term) const;

 private:
  std::vector<const Term*> definitions_;
  Inlining inlining_;
  std::vector<bool> stays_;  // per definition
};

}  // namespace sepset::semantics
