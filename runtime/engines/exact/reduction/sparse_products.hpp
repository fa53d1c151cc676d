#pragma once

#include <memory>

#include "runtime/graph/factor_graph.hpp"
#include "runtime/support/context.hpp"

namespace sepset::exact {

// A clique sweeps one sparse table and writes out the others. So where the factors of a sparse
// group lie within those of another, as when two statements restrict one move, its numbers are
// looked up at the other's entries beforehand. Null if the graph has no such pair.
std::shared_ptr<const FactorGraph> with_sparse_products(const FactorGraph& graph,
                                                        const Context& context);

}  // namespace sepset::exact
