#pragma once

#include <optional>

#include "runtime/engines/importance/portfolio.hpp"

namespace sepset::importance {

// Marginals or a joint from exact, independent draws. They can be had at any tree width where the
// evidence and its ancestors are narrow, since the rest is drawn from its conditionals. No value
// where they cannot. For an event that is too rare for the budget, it stops early.
std::optional<Solution> sample_ancestrally(const FactorGraph& graph, const Task& task,
                                           const Budget& budget, const Context& context);

bool can_sample_ancestrally(const FactorGraph& graph, const Task& task, double work,
                            const Context& context);

// Whether a joint is over two states, so that the smaller probability matters in ratio.
inline bool is_event(const Task& task, const Solution& solution) {
  return task.kind == Task::Kind::joint && count_variables(task.targets) == 1 &&
         solution.probabilities.size() == 2;
}

}  // namespace sepset::importance
