#pragma once

#include <cstddef>
#include <limits>

#include "runtime/options.hpp"
#include "runtime/pairwise/model.hpp"
#include "runtime/pairwise/shortlist.hpp"
#include "runtime/support/function_ref.hpp"
#include "runtime/task.hpp"

namespace sepset {

// Large moves (Boykov, Veksler and Zabih 2001):
//   x <- argmin of energy(y) over the y that one move reaches from x,  found by one cut.
// Where an edge makes a move's energy non-submodular, the cut minimizes an upper bound that is
// tight at x, so no move raises the energy. They answer map, with a state of every variable.
Solution solve_expansion(const FactorGraph& graph, const Task& task,
                         const ExpansionOptions& options, const Context& context);
Solution solve_swap(const FactorGraph& graph, const Task& task, const SwapOptions& options,
                    const Context& context);

namespace pairwise {

enum class MoveKind : std::uint8_t {
  expansion,  // any nodes take one label
  swap,       // the nodes that have one of two labels choose between them
};

struct Cycles {
  std::size_t count = 0;
  bool converged = false;  // no move of the kind helps, and no change of one label
};

// Each member takes the label `zero` or the label `one`.
struct Move {
  static constexpr State kOwn = kFree;

  State zero;  // kOwn: the label that it has
  State one;
};

// Tries all moves of a kind round and round, until all have failed since the last that helped.
Cycles cycle_through(MoveKind kind, State labels, std::size_t most_cycles, const Context& context,
                     FunctionRef<bool(const Move&)> attempt);

// Goes through all moves of a kind, up to `most_cycles` times. `best` must have a finite energy.
// With a shortlist, expansion offers each node only the labels on it.
Cycles improve_by_moves(const Model& model, MoveKind kind, Incumbent& best, const Context& context,
                        std::size_t most_cycles = std::numeric_limits<std::size_t>::max(),
                        const Shortlist* shortlist = nullptr);

}  // namespace pairwise
}  // namespace sepset
