#pragma once

#include <vector>

#include "compiler/checking/specializer.hpp"

namespace sepset::semantics {

// Gathers the `~` statements whose left side is a parameter into Model::priors.
class PriorBuilder {
 public:
  explicit PriorBuilder(Model& model) : model_(model) {}

  // An action for specialize(). False, with nothing done, if the statement is about something else.
  bool add(Specializer& s, const ast::Conditional& statement, Span span);

 private:
  void claim(Specializer& s, Scalar number, Span span);

  Model& model_;
  std::vector<bool> has_prior_;  // per number of the parameters
};

}  // namespace sepset::semantics
