#pragma once

#include "runtime/learning/problem.hpp"
#include "runtime/support/random.hpp"

namespace sepset::learning {

// The most cases that a sample holds.
std::size_t sample_size(std::size_t columns);

// The same cases. Each reading also leaves in `sample` all of them, or tens of thousands at random.
Cases sampling(const Cases& cases, CaseSample& sample, Random random);
// The sample that a reading of all the shards' cases in one place would leave.
CaseSample sample_of_shards(const Cases& cases, Random random);
// Their distinct cases, each with its total weight, if those are no more than a sample holds.
std::optional<CaseSample> tally_of_shards(const Cases& cases);

}  // namespace sepset::learning
