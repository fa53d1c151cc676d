#include "runtime/sparse/ordering.hpp"

#include <Eigen/OrderingMethods>
#include <algorithm>
#include <numeric>

namespace sepset::sparse {
namespace {

// A vertex with more neighbours would be a short cut for every search.
std::size_t most_neighbours(std::size_t all_neighbours, Index size) {
  return 8 + 4 * all_neighbours / std::max<Index>(size, 1);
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

Buffer<Index> interleaved_order(std::span<const Index> neighbours, Index size) {
  constexpr Index kMostArrays = 16;
  constexpr Index kShortestArray = 64;
  Index length = size;
  for (const Index row : neighbours) {
    if (row >= std::max(kShortestArray, size / kMostArrays) && row + kShortestArray <= size)
      length = std::min(length, row);
  }
  Buffer<Index> order(size);
  for (Index step = 0, next = 0; step < length; ++step) {
    for (Index v = step; v < size; v += length) order[next++] = v;
  }
  return order;
}

Buffer<Index> chain_order(EachBatch each_batch, Index size) {
  const auto for_each_edge = [&](auto visit) {
    each_batch([&](const Batch& batch) {
      for (std::size_t k = 0; k < batch.rows.size(); ++k) {
        const auto [a, b] = std::minmax(batch.rows[k], batch.columns[k]);
        if (b < size) visit(a, b);
      }
    });
  };
  Buffer<Index> degrees(size, 0);
  for_each_edge([&](Index a, Index b) {
    ++degrees[a];
    ++degrees[b];
  });
  const std::size_t most =
      most_neighbours(std::accumulate(degrees.begin(), degrees.end(), std::size_t{0}), size);
  Buffer<Index> hubs;
  Buffer<Index> others = std::move(degrees);  // each takes the place of a degree that has been read
  Index count = 0;
  for (Index v = 0; v < size; ++v) others[v] > most ? hubs.push_back(v) : void(others[count++] = v);
  others.resize(count);
  std::vector<Index> neighbours;  // of the first of them, by their places among them
  for_each_edge([&](Index a, Index b) {
    if (a != others.front()) return;
    const auto at = std::ranges::lower_bound(others, b);
    if (at != others.end() && *at == b) neighbours.push_back(at - others.begin());
  });
  Buffer<Index> order = interleaved_order(neighbours, count);
  if (hubs.empty()) return order;
  for (Index& v : order) v = others[v];
  order.insert(order.end(), hubs.begin(), hubs.end());
  return order;
}

Buffer<Index> banded_order(const Lists& graph) {
  constexpr std::uint8_t kPlaced = 2;
  const Index size = graph.size();
  const std::size_t most = most_neighbours(graph.total(), size);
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

Buffer<Index> minimum_degree_order(const Lists& graph) {
  const auto size = static_cast<int>(graph.size());
  // Eigen wants the diagonal, and never reads the values.
  Eigen::SparseMatrix<char> matrix(size, size);
  matrix.resizeNonZeros(static_cast<Eigen::Index>(graph.total()) + size);
  int* next = matrix.innerIndexPtr();
  for (int v = 0; v < size; ++v) {
    *next++ = v;
    next = std::ranges::copy(graph[v], next).out;
    matrix.outerIndexPtr()[v + 1] = static_cast<int>(next - matrix.innerIndexPtr());
  }
  Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, int> order;
  Eigen::internal::minimum_degree_ordering(matrix, order);
  return {order.indices().begin(), order.indices().end()};
}

}  // namespace sepset::sparse
