#pragma once

#include <optional>

#include "compiler/causality/findings.hpp"
#include "compiler/causality/problem.hpp"

namespace sepset::causality {

// The adjustment criterion (Shpitser, VanderWeele and Robins 2010), as a separation (van der
// Zander, Liśkiewicz and Textor 2014). P(y | do(x)) = Σ_z P(y | x, z) P(z) in every model of the
// graph if and only if Z has no forbidden variable, and separates X from Y in the proper back-door
// graph.
class BackDoor {
 public:
  explicit BackDoor(const Problem& problem);

  // Whether a directed path leads from an exposure to an outcome.
  [[nodiscard]] bool has_causal_path() const { return !mediators_.empty(); }
  // On such a path, after its last exposure. The outcomes at their ends are among them.
  [[nodiscard]] const Nodes& mediators() const { return mediators_; }
  // A mediator, or a descendant of one.
  [[nodiscard]] bool forbids(Node n) const { return forbidden_[n] != 0; }
  // The graph without the first edges of those paths.
  [[nodiscard]] const Dag& graph() const { return graph_; }
  // The exposures on the left, the outcomes on the right, and `set` given.
  [[nodiscard]] structure::Roles roles(const Nodes& set) const;
  // All the ancestors that may be adjusted for. If any set is valid, this one is.
  [[nodiscard]] Nodes canonical_set() const;

  // Up to `limit` minimal sets. Each takes at most one pass over the graph per member.
  [[nodiscard]] AdjustmentSets minimal_sets(std::size_t limit, const Context& context) const;
  // Of the smallest sets, the nearest to the outcomes.
  [[nodiscard]] std::optional<Nodes> smallest_set(const Context& context) const;

 private:
  [[nodiscard]] structure::Roles roles_for_cuts() const;

  const Problem& problem_;
  Nodes mediators_;
  Flags forbidden_;
  Dag graph_;
};

}  // namespace sepset::causality
