#pragma once

#include "runtime/engines/gibbs/clusters.hpp"
#include "runtime/engines/gibbs/exchanges.hpp"
#include "runtime/reduced_graph/moves.hpp"

namespace sepset::reduced {

// The distributions weight^coldness on a graph's feasible states, from the uniform one at 0 to the
// graph's own at 1: sweeps that keep each, and how to space them.
class Tempering {
 public:
  Tempering(const ReducedGraph& graph, const Context& context);

  // Single variables, exchanges, and clusters.
  void sweep(std::span<State> x, Random random, double coldness, Moves::Scratch& scratch) const;
  // Of a sweep and of finding the energy after it, in about nanoseconds.
  [[nodiscard]] double work() const { return work_; }

  // How many sweeps measure() makes for each start.
  [[nodiscard]] double sweeps_to_measure() const;
  // Cools feasible states, to find how the energy varies on the way. Throws NoAnswer if stopped.
  void measure(std::vector<std::vector<State>> starts, Random random);
  // The integral over the coldness of the energy's standard deviation, with slow mixing counted as
  // a larger one. Annealing in n equal steps gives its log weights the variance length^2 / n.
  [[nodiscard]] double length() const { return lengths_.back(); }
  // The coldness at this share of the length.
  [[nodiscard]] double coldness_at(double share) const;

 private:
  const ReducedGraph& graph_;
  const Context& context_;
  Moves moves_;
  Exchanges exchanges_;
  ClusterMoves clusters_;
  double work_;
  std::vector<double> knots_;    // coldnesses, from 0 to 1
  std::vector<double> lengths_;  // up to each
};

}  // namespace sepset::reduced
