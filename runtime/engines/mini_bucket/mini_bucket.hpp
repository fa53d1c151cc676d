#pragma once

#include "runtime/graph/factor_graph.hpp"
#include "runtime/options.hpp"
#include "runtime/support/context.hpp"
#include "runtime/task.hpp"

namespace sepset {

// Weighted mini-buckets (Liu and Ihler 2011). For weights w that sum to 1,
//   sum over x of the product of f_r(x)  <=  the product of (sum over x of f_r(x)^(1/w_r))^w_r
// so eliminating each cluster of a bucket apart bounds ln Z from above. With max for the sum, it
// bounds a map's energy from below. Both are exact if no bucket is split.
Solution solve_mini_bucket(const FactorGraph& graph, const Task& task,
                           const MiniBucketOptions& options, const Context& context);

}  // namespace sepset
