#pragma once

#include <span>
#include <vector>

#include "compiler/model/quantity.hpp"
#include "runtime/density/request.hpp"
#include "runtime/support/context.hpp"

namespace sepset {

// What a density is lowered for. The rest of the model is left out, where it is barren.
struct DensityTargets {
  std::vector<Target> variables;
  bool as_numbers = false;  // a finite variable gives the number of its state, not the position
  std::vector<const Quantity*> quantities;  // in place of the variables
  bool infer_all = false;                   // nothing is a prediction, as a `map` needs
  const Evidence* start = nullptr;          // of the hidden variables
  std::span<const double> centre;  // per variable, or empty: see LoweredDensity::has_quadratics
};

// Its variables are the model's, followed by some that stand for the targets.
struct LoweredDensity {
  continuous::Density density;
  VarRanges targets;
  // By Terms::origin: the statement with its definitions written in, instance for instance, and
  // with the observed variables still in its scope.
  std::vector<Term> origins;
  // For each count with a finite range, -ln of the share of its distribution that the range keeps.
  std::vector<continuous::Terms> cut_counts;
  // A large MultiNormal is multiplied out about a centre, and loses digits far from that.
  bool has_quadratics = false;
};

// Throws InputError for a wrong number or a model that lacks numbers, and NoAnswer past a limit or
// where observed variables alone give weight 0.
LoweredDensity lower_density(const Model& model, const Evidence& evidence,
                             const DensityTargets& targets, const Context& context);

}  // namespace sepset
