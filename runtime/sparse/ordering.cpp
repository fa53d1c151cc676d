#include "runtime/sparse/ordering.hpp"

#include <algorithm>
#include <cmath>

namespace sepset::sparse {
namespace {

// A vertex with more neighbours would be a short cut for every search.
std::size_t most_neighbours(const Lists& graph) {
  return 8 + 4 * graph.total() / std::max<Index>(graph.size(), 1);
}

}  // namespace

Lists graph_of(const SymmetricMatrix& pattern, Index size) {
  return {size, [&](auto add) {
            for (Index j = 0; j < size; ++j) {
              for (Index e = pattern.starts[j] + 1; e < pattern.starts[j + 1]; ++e) {
                if (pattern.rows[e] >= size) break;
                add(j, pattern.rows[e]);
                add(pattern.rows[e], j);
              }
            }
          }};
}

Buffer<Index> banded_order(const Lists& graph) {
  constexpr std::uint8_t kPlaced = 2;
  const Index size = graph.size();
  const std::size_t most = most_neighbours(graph);
  Buffer<std::uint8_t> visits(size, 0);
  Buffer<Index> order(size);
  Index placed = 0;
  for (Index v = 0; v < size; ++v) {
    if (graph[v].size() <= most) continue;
    visits[v] = kPlaced;
    order[placed++] = v;
  }
  const auto search = [&](Index start, std::uint8_t visit) {
    Index end = placed;
    order[end++] = start;
    visits[start] = visit;
    for (Index next = placed; next < end; ++next) {
      for (const Index v : graph[order[next]]) {
        if (visits[v] >= visit) continue;
        visits[v] = visit;
        order[end++] = v;
      }
    }
    return end;
  };
  for (Index v = 0; v < size; ++v) {
    // The first search finds a far end for the second.
    if (visits[v] == 0) placed = search(order[search(v, 1) - 1], kPlaced);
  }
  std::ranges::reverse(order);
  return order;
}

}  // namespace sepset::sparse
