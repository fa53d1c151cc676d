#pragma once

#include <span>
#include <string_view>

#include "runtime/graph/factor_graph.hpp"
#include "runtime/graph/sparsity.hpp"
#include "runtime/support/context.hpp"

// What the approximate engines and the optimizers do with a sparse table.
namespace sepset::reduced {

// Whether its runs are quicker to read than the table written out.
bool keeps_runs(const Sparsity& sparsity);

// What is left of factor i's sparse table where `given` has a state for an axis, and not kFree. At
// least one axis is free. The result is sparse only if it keeps_runs().
Tables slice_of(const Tables& tables, std::size_t i, std::span<const State> given,
                const Context& context);

// The entries that a message through one of the group's factors reads.
double message_entries(const FactorGroup& group);

// with_dense_tables(), for an engine that needs them. A refusal names engines that do not.
FactorGraph written_out(const FactorGraph& graph, std::string_view user, const Context& context);

}  // namespace sepset::reduced
