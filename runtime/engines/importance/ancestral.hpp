#pragma once

#include <optional>

#include "runtime/engines/importance/portfolio.hpp"

namespace sepset::importance {

// Marginals or a joint from exact, independent draws. They can be had at any tree width where the
// evidence and its ancestors are narrow, since the rest is drawn from its conditionals. No value
// where they cannot. For an event that is too rare for the budget, it stops early. Marginals that
// are too small to count are taken from likelihood weighting.
std::optional<Solution> sample_ancestrally(const FactorGraph& graph, const Task& task,
                                           const Budget& budget, const Context& context);

bool can_sample_ancestrally(const FactorGraph& graph, const Task& task, double work,
                            const Context& context);

// The one target, if it has two states: the smaller probability then matters in ratio.
std::optional<VarId> event_of(const FactorGraph& graph, const Task& task);

}  // namespace sepset::importance
