#pragma once

#include "runtime/graph/gaussian_pairs.hpp"
#include "runtime/options.hpp"
#include "runtime/recognition/lattice.hpp"
#include "runtime/task.hpp"

namespace sepset {

// Naive mean field (Koller and Friedman 2009, 11.5): independent beliefs q, improved by
//   q_v(k) ~ exp(-E_q[energy | x_v = k]).
// Answers marginals, and log_z by the bound  ln Z >= entropy(q) - E_q[energy].
Solution solve_mean_field(const FactorGraph& graph, const Task& task,
                          const MeanFieldOptions& options, const Context& context);

// With more terms, whose means come from Gauss transforms (Krähenbühl and Koltun 2011). Those see
// the beliefs of the last iteration under any schedule, and log_z is no proven bound.
Solution dense_mean_field(const FactorGraph& graph, std::span<const GaussianPairs> pairs,
                          const Task& task, const MeanFieldOptions& options,
                          const Context& context);

// The two forms that it chooses between. The grid kernels give no value where they decline.
Solution general_mean_field(const FactorGraph& graph, const Task& task,
                            const MeanFieldOptions& options, const Context& context);
std::optional<Solution> grid_mean_field(const Lattice& lattice, const Task& task,
                                        const MeanFieldOptions& options, const Context& context);

}  // namespace sepset
