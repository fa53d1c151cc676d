#pragma once

#include "runtime/engines/search/state.hpp"

namespace sepset::search {

struct Choice {
  VarId variable;
  State state;
};

// Sets of choices of which zeros allow at most one, such as all workers' choices of one job. Pair
// by pair, such zeros would let every worker have half of the cheapest job.
struct Exclusions {
  ListsOf<Choice> cliques;
  std::vector<bool> covered;  // per factor: it has only zeros, and the cliques imply them
};

Exclusions find_exclusions(const ReducedGraph& graph, Meter& meter);

}  // namespace sepset::search
