#pragma once

#include "runtime/sparse/matrix.hpp"

// Orders of elimination: each lists the vertices of a graph, the first to go first.
namespace sepset::sparse {

// The neighbours of each of the first `size` rows, among these.
Lists graph_of(const SymmetricMatrix& pattern, Index size);

// Of `size` rows. Their own order; but where the first one's neighbours suggest a few long arrays
// side by side, as position[T] and speed[T] are, these take turns.
Buffer<Index> interleaved_order(std::span<const Index> neighbours, Index size);

// The same for a matrix that is not stored, with its hubs last.
Buffer<Index> chain_order(EachBatch each_batch, Index size);

// Reverse Cuthill-McKee, with the hubs last: it keeps the rows of a chain short.
Buffer<Index> banded_order(const Lists& graph);

// Approximate minimum degree (Amestoy, Davis and Duff 1996).
Buffer<Index> minimum_degree_order(const Lists& graph);

}  // namespace sepset::sparse
