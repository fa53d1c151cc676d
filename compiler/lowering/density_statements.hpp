#pragma once

#include <vector>

#include "compiler/lowering/density.hpp"

// The steps of lower_density that still work on the model's terms.
namespace sepset::semantics {

struct Statements {
  // The model's terms under the evidence's interventions, its conditions and its likelihoods, with
  // the definitions written in. A `:=` has Meaning::value, unless it is to be a constraint on
  // finite variables.
  std::vector<Term> terms;
  // The addends of the targets' long sums, as definitions that share their child.
  std::vector<Term> sums;
};

// Adds the arrays and the targets to `lowered`.
Statements density_statements(const Model& model, const Evidence& evidence,
                              const DensityTargets& targets, LoweredDensity& lowered);

}  // namespace sepset::semantics
