#pragma once

#include "runtime/elimination/blocks/block.hpp"
#include "runtime/engines/gibbs/tempering.hpp"
#include "runtime/reduced_graph/moves.hpp"

namespace sepset::reduced {

// A Markov chain on a graph's feasible states that leaves its distribution unchanged.
class Sampler {
 public:
  struct Chain {
    std::vector<State> states;
    Random random;
    std::size_t sweeps = 0;
    Buffer<double> block_scratch;
    Moves::Scratch move_scratch;
    std::vector<std::vector<State>> hotter;  // its companions, if it is tempered
  };

  Sampler(const ReducedGraph& graph, const Context& context);

  // Parallel tempering (Geyer 1991): from now on, a chain has companions at higher temperatures, up
  // to the uniform distribution, and neighbours offer to swap states. All make cluster moves.
  // Unless `temperatures` is given, there are as many as keep the swaps likely.
  void temper(std::optional<std::size_t> temperatures);

  [[nodiscard]] double bytes(std::size_t chains) const;
  // Roughly in table entries.
  [[nodiscard]] double sweep_work() const;

  // A chain from the states that are `given`, and random ones for the rest. Gives none if the
  // search for a feasible state fails; if it `must`, throws NoAnswer.
  [[nodiscard]] std::optional<Chain> start(std::uint64_t stream, bool must,
                                           std::span<const State> given = {}) const;
  [[nodiscard]] Chain chain_from(std::vector<State> states, std::uint64_t stream) const;
  // Draws every variable anew.
  void sweep(Chain& chain) const;

  // Whether chains that start from the states seen least come to agree with `marginals`, which are
  // laid out as ReducedGraph::unary. If not, there is a mode that the sampler cannot leave or
  // reach. `correlation_time` is in sweeps; the streams from `first_stream` on are free.
  [[nodiscard]] bool probes_agree(std::span<const double> marginals, double correlation_time,
                                  std::uint64_t first_stream) const;
  // The same for one chain, in rounds of so many sweeps.
  [[nodiscard]] bool comes_back(Chain& probe, std::span<const double> marginals,
                                std::size_t sweeps) const;

 private:
  void sweep_ladder(Chain& chain, Random random) const;

  const ReducedGraph& graph_;
  const Context& context_;
  Blocking blocking_;
  Moves moves_;
  Exchanges exchanges_;
  std::size_t block_scratch_;
  std::optional<Tempering> tempering_;
  std::vector<double> coldnesses_;  // from 1 down; empty unless it is tempered
};

}  // namespace sepset::reduced
