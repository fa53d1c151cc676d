#pragma once

#include "compiler/api/fit_cases.hpp"
#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/lowering/fitting.hpp"
#include "runtime/learning/fit.hpp"

// The fitter knows numbers and positions. These give them their names and places.
namespace sepset {

struct FailedFit {
  const Model& model;
  const FittingProblem& lowered;
  const Fit& fit;  // for its parameters
  const Evidence& evidence;
  FitCases* cases = nullptr;
  std::size_t first_implicit = 0;  // of the parameters that no `param` declares
};

// Throws InputError or NoAnswer.
[[noreturn]] void explain_failure(const learning::FitFailure& failure, const FailedFit& about,
                                  const Context& context);

// The parameters from `first_implicit` on are those that no `param` declares.
void warn_of_doubts(const Fit& fit, std::size_t first_implicit, Warnings& warnings);

// Throws InputError if the evidence says nothing about some parameter.
void require_informed(const Fit& fit);

}  // namespace sepset
