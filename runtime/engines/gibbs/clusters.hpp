#pragma once

#include "runtime/reduced_graph/reduced_graph.hpp"
#include "runtime/support/random.hpp"

namespace sepset::mcmc {

// A cluster's variables all add the same turn to their states, modulo the number of states.
constexpr State turned(State state, State turn, State states) {
  return state + turn - (state + turn < states ? 0 : states);
}

// Draws a turn by its energy, of which one at least is finite. Overwrites them.
State draw_turn(std::span<double> energies, Random& random);

}  // namespace sepset::mcmc

namespace sepset::reduced {

// Swendsen and Wang (1987), with a field. A bond is a term on two binary variables, or a Potts term
// that favours agreement. One that is content holds with the probability 1 - exp(-its strength),
// and each cluster of held bonds then changes as one, by the energy that its unary terms give it. A
// cluster stays as it is if one of its variables is in any other term.
class ClusterMoves {
 public:
  explicit ClusterMoves(const ReducedGraph& graph);

  // Of one resample(), in about nanoseconds.
  [[nodiscard]] double work() const;
  // Leaves weight^coldness unchanged.
  void resample(std::span<State> x, Random random, double coldness) const;

 private:
  struct Bond {
    VarId first;
    VarId second;
    double strength;  // below 0 if it is content when the two differ
  };

  bool add_bond(std::uint32_t f);

  const ReducedGraph& graph_;
  std::vector<Bond> bonds_;
  Buffer<double> fields_;  // the unary terms, and what the bonds leave over
  std::vector<VarId> pinned_;
};

}  // namespace sepset::reduced
