#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/graph/factor_graph.hpp"
#include "runtime/support/context.hpp"

// Between the dense and the sparse form of a table.
namespace sepset {

// Tables from their listed `entries`, which ascend. `values` has, for each table, its background
// and then a number for each entry. The runs take the direction in which they are longest.
Tables sparse_tables(std::vector<State> shape, std::span<const std::size_t> entries,
                     Tables::Scale scale, std::span<const double> values);

// The sparse form, if at most `share` of the entries are above the least weight in some table.
std::optional<Tables> compressed(const Tables& dense, std::span<const State> shape, double share);

// The same tables with every entry stored.
Tables expanded(const Tables& tables);

bool has_sparse_tables(const FactorGraph& graph);

// For a method that reads whole tables. Throws NoAnswer, naming `user`, if they do not fit.
FactorGraph with_dense_tables(FactorGraph graph, std::string_view user, const Context& context);

}  // namespace sepset
