#pragma once

#include "compiler/api/answering.hpp"

namespace sepset {

// The covariance of a query's quantities, which read no hidden number: first their means, and then
// the mean of each (x - mean x)(y - mean y), so that nothing cancels.
Answer finite_covariance(const Question& question, Stats& stats);

}  // namespace sepset
