#pragma once

#include <utility>

#include "runtime/learning/structure/sample.hpp"

namespace sepset::structure {

using ParentSets = std::vector<Set>;  // the parents of each column
using Arc = std::pair<Index, Index>;

// What is known beforehand. The required arcs are allowed, have no cycle, and are few enough.
struct Constraints {
  explicit Constraints(Index width) : required(width), forbidden(width), max_parents(width) {}

  [[nodiscard]] bool allows(Index parent, Index child) const {
    return !contains(forbidden[child], parent) && !contains(required[parent], child);
  }

  ParentSets required;
  std::vector<Set> forbidden;  // as parents
  std::size_t max_parents;
};

// A graph whose edges may be undirected. Its arcs never form a cycle.
class Pdag {
 public:
  explicit Pdag(std::vector<Set> neighbours)
      : neighbours_(std::move(neighbours)), parents_(neighbours_.size()) {}

  [[nodiscard]] const Set& neighbours(Index v) const { return neighbours_[v]; }
  [[nodiscard]] bool adjacent(Index a, Index b) const { return contains(neighbours_[a], b); }
  [[nodiscard]] bool directed(Index a, Index b) const { return contains(parents_[b], a); }
  [[nodiscard]] bool undirected(Index a, Index b) const {
    return adjacent(a, b) && !directed(a, b) && !directed(b, a);
  }
  // Whether the arc a -> b would close no cycle.
  [[nodiscard]] bool can_direct(Index a, Index b) const;
  void direct(Index a, Index b);

  // Directs the edges that are allowed only one way, and drops those that this leaves no way.
  void obey(const Constraints& constraints);
  // Directs whatever would otherwise make a cycle or a new collider (Meek 1995, rules 1 to 4).
  void close();
  // Directs the rest without a new collider (Dor and Tarsi 1992), or else with few.
  [[nodiscard]] ParentSets extension() const;

 private:
  [[nodiscard]] bool is_implied(Index a, Index b) const;

  std::vector<Set> neighbours_;
  ParentSets parents_;
};

std::vector<Set> skeleton_of(const ParentSets& dag);
// What the graphs share that have the independencies of `dag` and obey the constraints.
Pdag equivalence_class(const ParentSets& dag, const Constraints& constraints);

}  // namespace sepset::structure
