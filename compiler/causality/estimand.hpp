#pragma once

#include <string>

#include "compiler/causality/problem.hpp"
#include "runtime/support/distinct.hpp"
#include "runtime/support/function_ref.hpp"

namespace sepset::causality {

using PartId = Index;
using PartIds = std::vector<PartId>;

struct Part {
  enum class Kind : std::uint8_t {
    probability,  // P(variables | given)
    product,      // of the operands, none of which is a product; 1 if there are none
    ratio,        // of two operands
    sum,          // of one operand, over the variables
  };

  Kind kind = Kind::product;
  Nodes variables;
  Nodes given;
  PartIds operands;  // older parts
  Nodes free;        // the variables that its value depends on
  double size = 0;   // names, when it is written out
};

// Expressions in the probabilities of the observed variables. Equal ones are one part. Each factor
// of a product is bounded wherever it is undefined, so that 0 times it is 0.
class Parts {
 public:
  // A reference lasts until the next part is made.
  const Part& operator[](PartId id) const { return parts_[id]; }

  PartId probability(Nodes variables, Nodes given);
  // Cancels a denominator against the other factors: A (B / A) = B.
  PartId product(const PartIds& factors);
  // Cancels common factors.
  PartId ratio(PartId numerator, PartId denominator);
  PartId sum(Nodes variables, PartId body);

  [[nodiscard]] PartIds factors(PartId id) const;

 private:
  bool cancel_one(PartIds& factors);
  PartId add(Part part);

  std::vector<Part> parts_;
  DistinctLists<Index> keys_;
};

// A formula for P(outcomes | do(exposures)).
struct Estimand {
  Parts parts;
  PartId root = 0;
  // Neither summed nor asked about. Wherever the formula is defined, their values do not change it.
  Nodes arbitrary;

  // Every variable in it.
  [[nodiscard]] Nodes variables() const;
};

// Σ_set P(outcomes | exposures, set) P(set)
Estimand adjustment_formula(const Nodes& exposures, const Nodes& outcomes, const Nodes& set);

// "Σ_z P(z | x) Σ_x' P(y | x', z) P(x')". A sum reaches to the end of its product. Its variables
// get primes where their names are taken: by an outer sum, by a free variable or by an exposure.
std::string estimand_text(const Estimand& estimand, const Nodes& exposures,
                          FunctionRef<std::string(Node)> name);

}  // namespace sepset::causality
