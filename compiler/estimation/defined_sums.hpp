#pragma once

#include "compiler/queries/kinds.hpp"

namespace sepset {

// The same query, where a `mean` reads a variable that `:=` defines by a long sum: its mean is the
// sum of its addends' means, which need no helper.
Query with_defined_sums(const Question& question);

}  // namespace sepset
