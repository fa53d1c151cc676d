#pragma once

#include "runtime/reduced_graph/reduced_graph.hpp"
#include "runtime/support/random.hpp"

namespace sepset::reduced {

// Moves that swap the states of two variables which must differ. In a permutation or a matching
// no variable can change alone, and blocks of low width hold only a few of the pairs.
class Exchanges {
 public:
  // Leaves out the variables marked in `skipped`.
  Exchanges(const ReducedGraph& graph, const std::vector<bool>& skipped);

  // Offers each variable a swap with a random partner. x is feasible, and stays so.
  void resample(std::span<State> x, Random random, double coldness = 1) const;
  // Of that, in about nanoseconds.
  [[nodiscard]] double work() const { return 40 * static_cast<double>(partners_.total()); }

 private:
  const ReducedGraph& graph_;
  std::vector<VarId> sites_;
  Lists partners_;  // per site
};

}  // namespace sepset::reduced
