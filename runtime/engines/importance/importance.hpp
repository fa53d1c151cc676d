#pragma once

#include "runtime/engines/importance/portfolio.hpp"

namespace sepset {

// Importance sampling:  Z = E[weight(x) / q(x)]  for x drawn from a proposal q. Answers marginals,
// joint and log_z, each with a standard error.
Solution solve_importance(const FactorGraph& graph, const Task& task,
                          const ImportanceOptions& options, const Context& context);
// The same, with another budget than the usual one.
Solution solve_importance_within(const FactorGraph& graph, const Task& task,
                                 const importance::Budget& whole, const Context& context);

namespace importance {

// Answers a task on a graph within a budget, or gives no value.
using Summer = FunctionRef<std::optional<Solution>(const FactorGraph&, const Task&, const Budget&)>;

// Draws ancestrally where it can, and leaves the rest to `sum`. An event that turns out to be rare
// is then found as Z given the event over Z, so that every draw goes to it.
std::optional<Solution> estimate_sums(const FactorGraph& graph, const Task& task,
                                      const Budget& budget, Summer sum, const Context& context);

}  // namespace importance
}  // namespace sepset
