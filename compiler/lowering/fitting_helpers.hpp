#pragma once

#include <optional>
#include <vector>

#include "compiler/evaluation/term_expression.hpp"
#include "runtime/learning/problem.hpp"
#include "runtime/support/context.hpp"

// Factors to be fitted that are over too many variables, as chains of narrow ones. Each function
// adds its helper variables to the problem, and returns the factors for the caller to add.
namespace sepset::semantics {

// `off` is in terms of the factors' axes. Its addends may have parameters.
std::vector<learning::Factors> noisy_or_chain(const learning::Factors& wide,
                                              TermExpression::Off off, Arena& arena,
                                              learning::Problem& problem);

// Helpers for the running sums and choices that have no parameters. Nothing, where they are no use.
std::vector<learning::Factors> helper_chains(const learning::Factors& wide, Span span, Arena& arena,
                                             learning::Problem& problem, const Context& context);

}  // namespace sepset::semantics
