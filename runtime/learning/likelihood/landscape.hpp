#pragma once

#include "runtime/learning/likelihood/plan.hpp"

// What a plan's formulas tell of its objective.
namespace sepset::learning {

// Whether a parameter passes through abs, as a Laplace's centre does.
bool has_kinks(const Plan& plan);
// Whether all is observed, and each term has a closed form or is as in a generalized linear
// model, so that one start is enough.
bool has_one_peak(const Plan& plan);
bool has_normalizer(const Plan& plan);
// Per block.
std::vector<bool> have_priors(const Plan& plan, std::size_t blocks);

}  // namespace sepset::learning
