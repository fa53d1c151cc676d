#pragma once

#include <optional>

#include "runtime/elimination/join_graph/log_model.hpp"
#include "runtime/support/context.hpp"

namespace sepset::conditioning {

// Cutset conditioning (Pearl 1986): a junction tree for each state of a few variables, which are
// chosen from the largest cliques of `order` until the rest fits the memory. No value if that would
// take more than `work` nanoseconds.
std::optional<exact::Sums> sum_over_cutset(const exact::LogModel& model, const exact::Cells& cells,
                                           std::span<const Index> order, double work,
                                           const Context& context);

}  // namespace sepset::conditioning
