#pragma once

#include <memory>

#include "runtime/reduced_graph/reduced_graph.hpp"
#include "runtime/support/quick_xplain.hpp"

namespace sepset::reduced {

// A graph's zeros as clauses, for the clause-learning solver CaDiCaL. What one call learns serves
// the next. Work is counted in conflicts, so that the result does not depend on the clock.
class SatSolver {
 public:
  struct Assumption {
    VarId variable;
    State state;
  };

  // Borrows both. Throws NoAnswer (too_large).
  SatSolver(const ReducedGraph& graph, const Context& context);
  ~SatSolver();
  SatSolver(const SatSolver&) = delete;
  SatSolver& operator=(const SatSolver&) = delete;

  // Looks for a state of positive weight that agrees with the assumptions. `states` has a wish for
  // each variable, which is tried first, and is changed only if the verdict is `possible`. It is
  // `unknown` once `most_work` is spent, in units of about a nanosecond, or the context stops.
  Verdict solve(std::span<State> states, double most_work,
                std::span<const Assumption> assumptions = {});

 private:
  class Clauses;
  std::unique_ptr<Clauses> clauses_;
};

}  // namespace sepset::reduced
