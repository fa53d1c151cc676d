#pragma once

#include <span>
#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/learning/problem.hpp"
#include "runtime/support/context.hpp"

namespace sepset {

// Its variables are the model's, followed by any helpers.
struct FittingProblem {
  learning::Problem problem;
  // The term that each of problem.factors came from, with definitions written in; null for a
  // likelihood in the evidence. Those of problem.priors are Model::priors, in order.
  std::vector<const Term*> origins;
  bool has_summed_rows = false;  // they are far quicker, but may hide a closed form
};

// The model with its parameters left open, whatever Model::fitted holds. Evidence is not folded
// in. `case_columns` are the variables that cases may observe. What is given is `given`, and each
// observed continuous variable without a `~`. Throws InputError, or NoAnswer past a limit.
FittingProblem lower_for_fitting(const Model& model, const Evidence& evidence,
                                 std::span<const VarId> case_columns, const VarRanges& given,
                                 const Context& context, bool sums_rows = true);

// Throws InputError for a number that is wrong whatever the parameters are, such as an index.
void check_unfitted(const Model& model, const Evidence& evidence, const Context& context);

// Why a term or a prior has no value with these numbers for the parameters, as an InputError that
// names the place. Returns if it finds nothing wrong.
void explain_invalid(const Model& model, const Term& term, const Evidence& evidence,
                     std::span<const double> values, const Context& context);

// Throws InputError where, at Model::fitted, a variable's range cuts a count short by accident.
void check_count_ranges(const Model& model, const Evidence& evidence, const Context& context);

}  // namespace sepset
