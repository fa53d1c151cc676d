#include "runtime/engines/newton/skeleton.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "runtime/support/disjoint_sets.hpp"

namespace sepset::continuous::newton {
namespace {

bool has_angles(const Terms& terms) {
  using enum formula::Op;
  return std::ranges::any_of(
      formula::Order(terms.formula, formula::kParameter).nodes, [](const formula::Node* node) {
        return node->op == sin || node->op == cos || node->op == modulo || node->op == round;
      });
}

class SkeletonNodes {
 public:
  explicit SkeletonNodes(const Density& density) : density_(density) {
    for (const Array& array : density.arrays) {
      if (firsts_.try_emplace(length_of(array), count_).second) count_ += length_of(array);
    }
  }

  [[nodiscard]] VarId count() const { return count_; }

  // Calls visit(i, a, b), with a < b, for each instance that ties two nodes; else with a = b.
  template <class Visit>
  void for_each_edge(const Terms& terms, Visit visit) const {
    std::vector<VarId> nodes;
    for_each_scope(terms.scope, terms.count, [&](std::size_t i, std::span<const VarId> scope) {
      nodes.clear();
      for (const VarId v : scope) {
        const Array& array = density_.array_of(v);
        if (length_of(array) > 1)
          nodes.push_back(firsts_.at(length_of(array)) + (v - array.range.first) / width_of(array));
      }
      std::ranges::sort(nodes);
      nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
      nodes.size() == 2 ? visit(i, nodes[0], nodes[1]) : visit(i, 0, 0);
    });
  }

 private:
  // A short row is the coordinates of one node.
  static VarId width_of(const Array& array) {
    constexpr VarId kMostCoordinates = 7;
    return array.cols > 0 && array.cols <= kMostCoordinates ? array.cols : 1;
  }
  static VarId length_of(const Array& array) { return array.range.count / width_of(array); }

  const Density& density_;
  std::map<VarId, VarId> firsts_;  // by length
  VarId count_ = 0;
};

}  // namespace

std::optional<Density> skeleton_of(const Density& density) {
  if (std::ranges::none_of(density.terms, has_angles)) return std::nullopt;
  const SkeletonNodes nodes(density);
  DisjointSets parts(nodes.count());
  std::set<std::pair<VarId, VarId>> tree;
  // Steps to the next node come first: the others are more often wrong.
  for (const bool consecutive : {true, false}) {
    for (const Terms& terms : density.terms) {
      nodes.for_each_edge(terms, [&](std::size_t, VarId a, VarId b) {
        if ((b == a + 1) == consecutive && parts.unite(a, b)) tree.emplace(a, b);
      });
    }
  }
  Density skeleton = density;
  skeleton.terms.clear();
  bool has_loops = false;
  for (const Terms& terms : density.terms) {
    Selection rows;
    nodes.for_each_edge(terms, [&](std::size_t i, VarId a, VarId b) {
      if (a == b || tree.contains({a, b})) rows.push_back(static_cast<std::uint32_t>(i));
    });
    has_loops = has_loops || rows.size() < terms.count;
    if (!rows.empty()) static_cast<Plate&>(skeleton.terms.emplace_back(terms)) = terms.select(rows);
  }
  return has_loops ? std::optional(std::move(skeleton)) : std::nullopt;
}

}  // namespace sepset::continuous::newton
