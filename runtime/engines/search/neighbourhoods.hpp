#pragma once

#include <optional>

#include "runtime/elimination/blocks/block.hpp"
#include "runtime/engines/search/subproblem.hpp"
#include "runtime/support/function_ref.hpp"

// Large neighbourhoods: sets of states that are searched exactly.
namespace sepset::search {

// Up to `count` variables near `centre`, at random, and rather those with more ties to the others.
std::vector<VarId> grow_region(const ReducedGraph& graph, VarId centre, std::size_t count,
                               Random& random, Meter& meter);

// Moves that eliminate as many variables as a small width allows, given the rest. A block costs
// more to plan than to run, so some are kept, and replaced in turn.
class BlockMoves {
 public:
  BlockMoves(const ReducedGraph& graph, Random random, Meter& meter);

  // Per state, how much speaks against it. Variables with one clear favourite are then often fixed.
  void guide(std::span<const double> doubts);
  // One block is drawn at a temperature, or minimized at 0. x has positive weight.
  void move(States& x, double temperature);
  // Until several blocks in a row gain nothing.
  Candidate polish(States x, double limit);

 private:
  void add_block();

  const ReducedGraph& graph_;
  Random random_;
  Meter& meter_;
  std::vector<reduced::Block> blocks_;
  std::vector<double> clarity_;  // per variable, if there is a guide
  std::size_t made_ = 0;
  std::size_t next_ = 0;
  Buffer<double> scratch_;
  double planning_ = 0;  // work
  double moving_ = 0;
};

// The states that take each group of variables from one of the parents, starting at the first. A
// group is connected, and the parents that agree on one of its variables agree on all. So it can be
// one variable, which leaves a far smaller graph (genetic renormalization; Houdayer and Martin
// 1999).
Subproblem recombine(const ReducedGraph& graph, std::span<const Candidate> parents, Meter& meter);

// Merges every few entries of a round into one entry of the next.
class Tournament {
 public:
  using Merge = FunctionRef<Candidate(std::span<const Candidate>)>;

  // Returns the winner of the last round that the entry has completed, if any. `merge` gets
  // the best parent first.
  std::optional<Candidate> enter(Candidate entry, Merge merge);

 private:
  std::vector<std::vector<Candidate>> rounds_;
};

}  // namespace sepset::search
