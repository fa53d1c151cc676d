#include "runtime/learning/structure/graphs.hpp"

namespace sepset::structure {

bool Pdag::can_direct(Index a, Index b) const {
  std::vector<bool> seen(parents_.size());
  for (std::vector<Index> ancestors{a}; !ancestors.empty();) {
    const Index v = ancestors.back();
    ancestors.pop_back();
    if (v == b) return false;
    for (const Index parent : parents_[v]) {
      if (!seen[parent]) ancestors.push_back(parent);
      seen[parent] = true;
    }
  }
  return true;
}

void Pdag::direct(Index a, Index b) {
  if (!directed(a, b)) parents_[b] = with(parents_[b], a);
}

void Pdag::obey(const Constraints& constraints) {
  for (Index b = 0; b < parents_.size(); ++b) {
    for (const Index a : constraints.required[b]) direct(a, b);
  }
  for (Index b = 0; b < parents_.size(); ++b) {
    for (const Index a : Set(neighbours_[b])) {
      if (constraints.allows(b, a) || !undirected(a, b)) continue;
      if (constraints.allows(a, b) && can_direct(a, b)) {
        direct(a, b);
      } else {
        std::erase(neighbours_[a], b);
        std::erase(neighbours_[b], a);
      }
    }
  }
}

bool Pdag::is_implied(Index a, Index b) const {
  for (const Index c : parents_[a]) {
    if (!adjacent(c, b)) return true;
  }
  for (const Index c : parents_[b]) {
    if (directed(a, c)) return true;
    if (!adjacent(a, c)) continue;
    for (const Index d : parents_[b]) {
      if (d != c && undirected(a, c) && undirected(a, d) && !adjacent(c, d)) return true;
    }
    for (const Index d : parents_[c]) {
      if (undirected(a, d) && !adjacent(d, b)) return true;
    }
  }
  return false;
}

void Pdag::close() {
  for (bool changed = true; changed;) {
    changed = false;
    for (Index a = 0; a < parents_.size(); ++a) {
      for (const Index b : neighbours_[a]) {
        // Tests that err can imply both directions.
        if (!undirected(a, b) || !is_implied(a, b) || is_implied(b, a) || !can_direct(a, b))
          continue;
        direct(a, b);
        changed = true;
      }
    }
  }
}

ParentSets Pdag::extension() const {
  std::vector<Set> left = neighbours_;
  // The colliders that would be new if v came last, or the most if it cannot.
  const auto cost = [&](Index v) {
    std::size_t colliders = 0;
    for (const Index a : left[v]) {
      if (directed(v, a)) return SIZE_MAX;
      if (directed(a, v)) continue;
      // No family is so large; but PC, if it is stopped early, leaves a graph that is nearly full.
      constexpr std::size_t kCrowd = 64;
      if (left[v].size() > kCrowd) {
        colliders += left[v].size();
        continue;
      }
      for (const Index b : left[v]) colliders += b != a && !adjacent(a, b) ? 1 : 0;
    }
    return colliders;
  };
  std::vector<std::size_t> costs(left.size());
  for (Index v = 0; v < left.size(); ++v) costs[v] = cost(v);
  ParentSets dag(left.size());
  for (std::size_t step = 0; step < dag.size(); ++step) {
    const auto last =
        static_cast<Index>(costs.rend() - 1 - std::min_element(costs.rbegin(), costs.rend()));
    costs[last] = SIZE_MAX;
    dag[last] = left[last];
    for (const Index v : dag[last]) {
      std::erase(left[v], last);
      costs[v] = cost(v);
    }
  }
  return dag;
}

std::vector<Set> skeleton_of(const ParentSets& dag) {
  std::vector<Set> neighbours = dag;
  for (Index child = 0; child < dag.size(); ++child) {
    for (const Index parent : dag[child]) neighbours[parent] = with(neighbours[parent], child);
  }
  return neighbours;
}

Pdag equivalence_class(const ParentSets& dag, const Constraints& constraints) {
  Pdag pattern(skeleton_of(dag));
  for (Index child = 0; child < dag.size(); ++child) {
    for (const Index a : dag[child]) {
      const auto is_stranger = [&](Index b) { return b != a && !pattern.adjacent(a, b); };
      if (std::ranges::any_of(dag[child], is_stranger)) pattern.direct(a, child);
    }
  }
  pattern.obey(constraints);
  pattern.close();
  return pattern;
}

}  // namespace sepset::structure
