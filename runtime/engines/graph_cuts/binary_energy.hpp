#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/graph/ids.hpp"
#include "runtime/pairwise/topology.hpp"
#include "runtime/support/context.hpp"

namespace sepset::pairwise {

// A function of choices that are 0 or 1, as a quadratic one over these and some more:
//   E(x) = min over z of  constant + sum of slopes + sum of terms on two nodes.
// All numbers are finite.
class BinaryEnergy {
 public:
  explicit BinaryEnergy(Node choices) : choices_(choices), slopes_(choices, 0.0) {}

  void add_constant(double energy) { constant_ += energy; }
  void add_slope(Node p, double slope) { slopes_[p] += slope; }
  // weight * min(0, corner - the sum of the nodes), with a weight of at least 0. Every concave
  // function of a count is a line plus such hinges (Kohli, Ladicky and Torr 2009).
  void add_hinge(std::span<const Node> nodes, double corner, double weight);
  // Bit i of an entry's index is the choice of nodes[i]. The table is used up. It stays submodular
  // if it has at most three nodes, or depends on their count alone but for terms on pairs.
  void add_table(std::span<const Node> nodes, std::span<double> table);

  struct Minimum {
    std::vector<State> choices;  // some minimum has all of these; kFree where undecided
    double bound;                // below every energy, and the least one if all are decided
  };
  // By one cut if the terms on pairs are submodular, and else by roof duality: a cut of the energy
  // joined with its mirror image (Hammer, Hansen and Simeone 1984). Nothing if it was stopped.
  std::optional<Minimum> minimize(const Context& context);
  bool submodular();

 private:
  struct Term {
    Node p;
    Node q;
    double weight;
  };
  // The cost of x[p] > x[q], and of the opposite.
  struct Link {
    Node p;
    Node q;
    double down;
    double up;
  };

  Node add_node();
  void add_pair(Node p, Node q, double weight);
  void add_count_terms(std::span<const Node> nodes, std::span<double> by_degree);
  void merge_pairs();
  static std::optional<std::vector<State>> cut(std::span<const double> slopes,
                                               std::span<const Link> links, const Context& context);

  Node choices_;
  long double constant_ = 0;
  Buffer<double> slopes_;
  Buffer<Term> pairs_;  // weight x[p] x[q]
  Buffer<Link> links_;
};

}  // namespace sepset::pairwise
