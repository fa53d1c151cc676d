#pragma once

#include <optional>

#include "runtime/reduced_graph/reduced_graph.hpp"

namespace sepset::pairwise {

// The terms of more than two variables, as their author wrote them: each is some factors with the
// helpers between them, and a function of its declared variables.
class WideTerms {
 public:
  // No value unless every helper has a table that gives its state from earlier variables.
  static std::optional<WideTerms> from(const FactorGraph& whole, const Context& context);

  reduced::ReducedGraph graph;  // its nested factors are not merged
  std::vector<VarId> declared;  // the variables with a choice of states, ascending
  Buffer<Index> pairs;          // the factors on two of those
  Lists factors;                // per term: the helpers' in their order, and then the others
  Lists variables;              // per term: the declared ones

  [[nodiscard]] Index size() const { return factors.size(); }
  // The helper that a factor gives, or kNone.
  [[nodiscard]] VarId helper_of(Index f) const {
    const VarId last = graph.scope(f).back().variable;
    return definitions_[last] == f ? last : kNone;
  }
  // The same for terms that are one function of their `variables`, as the instances of a plate are.
  [[nodiscard]] std::vector<double> structure(Index term) const;
  // The state that x gives the helper of factor f.
  [[nodiscard]] State helper_state(Index f, const State* x) const;

  // Sets the term's helpers in x, and returns its energy.
  double evaluate(Index term, State* x) const;
  // Changes one of its variables in an x that is up to date, and returns what the energy gains.
  double change(Index term, VarId v, State state, State* x) const;
  // The same as evaluate() for the whole graph, without its constant.
  double energy(std::span<State> x) const;

 private:
  [[nodiscard]] double energy_at(Index f, const State* x) const;

  Buffer<Index> definitions_;  // per variable: the factor that gives a helper, or kNone
  Buffer<Index> term_of_;      // per factor
};

}  // namespace sepset::pairwise
