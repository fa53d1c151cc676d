#pragma once

#include <optional>

#include "compiler/evaluation/term_expression.hpp"
#include "compiler/model/model.hpp"
#include "runtime/density/density.hpp"
#include "runtime/support/context.hpp"

namespace sepset::semantics {

// Turns the model's terms into a density's: evidence and fitted parameters become data, weights
// become energies, and the checks that cannot fail go.
class TermTranslator {
 public:
  // Borrows all. The density has its arrays and values, and is given the formulas to own.
  TermTranslator(const Model& model, const Evidence& evidence, continuous::Density& density,
                 const Context& context);

  struct Energy {
    continuous::Terms terms;
    std::optional<continuous::Terms> cut_count;  // see LoweredDensity
  };
  // Of `part`, which is the term's formula or an addend of it.
  Energy energy(const Term& term, Scalar part);
  // The child keeps its column, even if it is observed.
  continuous::Terms definition(const Term& term);

 private:
  class Binding;

  Scalar tidied(Scalar formula, const continuous::Plate& plate);
  Scalar log_sum_over_child(const Term& term, Scalar energy, std::uint32_t column, State states);

  const Model& model_;
  const Evidence& evidence_;
  continuous::Density& density_;
  const Context& context_;
  std::shared_ptr<Arena> arena_;  // of the term in hand
  std::shared_ptr<NumberArray> parameters_ = std::make_shared<NumberArray>();
};

}  // namespace sepset::semantics
