// Finds the near pairs by a k-d tree (Bentley 1975).
#include <algorithm>
#include <numeric>

#include "runtime/gauss_transform/matrix.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::gauss {
namespace {

constexpr std::size_t kLeaf = 32;
constexpr std::size_t kLeavesPerBlock = 8;

class Tree {
 public:
  explicit Tree(const Points& points)
      : order_(points.count), sorted_(points.count, points.dimensions) {
    std::iota(order_.begin(), order_.end(), 0);
    split(points, 0, points.count);
    for (std::size_t d = 0; d < points.dimensions; ++d) {
      for (std::size_t i = 0; i < points.count; ++i)
        sorted_.along(d)[i] = points.along(d)[order_[i]];
    }
  }

  [[nodiscard]] std::size_t leaves() const { return leaves_.size(); }

  void add_rows(std::size_t leaf, float reach, Rows& rows) const {
    const Node& own = nodes_[leaves_[leaf]];
    std::vector<std::pair<std::size_t, std::size_t>> ranges;
    std::size_t most = Points::kPadding;
    for (std::size_t n = 0; n < nodes_.size();) {
      const Node& other = nodes_[n];
      const bool near = gap(leaves_[leaf], n) < reach;
      if (near && other.next == n + 1) {
        if (ranges.empty() || ranges.back().second != other.begin)
          ranges.emplace_back(other.begin, 0);
        ranges.back().second = other.end;
        most += other.end - other.begin;
      }
      n = near ? n + 1 : other.next;
    }
    Buffer<Index> found(most);
    Buffer<float> weights(most);
    const auto find_near = kernels().find_near;
    for (std::size_t p = own.begin; p < own.end; ++p) {
      std::size_t count = 0;
      for (const auto& [begin, end] : ranges)
        count += find_near(sorted_, p, begin, end, reach, &found[count], &weights[count]);
      for (std::size_t e = 0; e < count; ++e) found[e] = order_[found[e]];
      rows.columns.insert(rows.columns.end(), found.data(), found.data() + count);
      rows.weights.insert(rows.weights.end(), weights.data(), weights.data() + count);
      rows.end_row(order_[p]);
    }
  }

 private:
  // In preorder: `next` is the first node that is not below it.
  struct Node {
    std::size_t begin;
    std::size_t end;
    std::size_t next = 0;
  };

  void split(const Points& points, std::size_t begin, std::size_t end) {
    const std::size_t n = nodes_.size();
    nodes_.push_back({begin, end});
    const std::span<Index> own(order_.data() + begin, end - begin);
    const float* widest = nullptr;
    float extent = -1;
    for (std::size_t d = 0; d < points.dimensions; ++d) {
      const float* const along = points.along(d);
      std::pair box(along[own[0]], along[own[0]]);
      for (const Index p : own)
        box = {std::min(box.first, along[p]), std::max(box.second, along[p])};
      boxes_.push_back(box);
      if (box.second - box.first <= extent) continue;
      extent = box.second - box.first;
      widest = along;
    }
    if (own.size() <= kLeaf || widest == nullptr) {
      leaves_.push_back(n);
    } else {
      const std::size_t half = (own.size() + kLeaf) / (2 * kLeaf) * kLeaf;
      std::ranges::nth_element(own, own.begin() + static_cast<std::ptrdiff_t>(half), {},
                               [&](Index p) { return widest[p]; });
      split(points, begin, begin + half);
      split(points, begin + half, end);
    }
    nodes_[n].next = nodes_.size();
  }

  // Squared, between two nodes' boxes.
  [[nodiscard]] float gap(std::size_t a, std::size_t b) const {
    float sum = 0;
    for (std::size_t d = 0; d < sorted_.dimensions; ++d) {
      const auto [low, high] = boxes_[a * sorted_.dimensions + d];
      const auto [other_low, other_high] = boxes_[b * sorted_.dimensions + d];
      const float apart = std::max({low - other_high, other_low - high, 0.0F});
      sum += apart * apart;
    }
    return sum;
  }

  Buffer<Index> order_;
  Points sorted_;
  std::vector<Node> nodes_;
  std::vector<std::pair<float, float>> boxes_;
  std::vector<std::size_t> leaves_;
};

}  // namespace

Matrix near_pairs(const Points& points, float reach, const Context& context) {
  const Tree tree(points);
  Matrix matrix((tree.leaves() + kLeavesPerBlock - 1) / kLeavesPerBlock);
  parallel_for(context, tree.leaves(), kLeavesPerBlock, [&](std::size_t begin, std::size_t end) {
    context.throw_if_stopped();
    Rows rows;
    for (std::size_t leaf = begin; leaf < end; ++leaf) tree.add_rows(leaf, reach, rows);
    matrix[begin / kLeavesPerBlock] = rows;  // a copy has no room to spare
  });
  return matrix;
}

}  // namespace sepset::gauss
