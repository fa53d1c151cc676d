#pragma once

#include <algorithm>

#include "runtime/engines/graph_cuts/binary_energy.hpp"
#include "runtime/engines/graph_cuts/count_terms.hpp"
#include "runtime/engines/graph_cuts/moves.hpp"

namespace sepset::pairwise {

// Cuts for a graph whose terms may be wide, or not submodular. Each wide term has few variables, or
// is a CountTerm.
class WideCuts {
 public:
  // No value for any other graph. Borrows the graph and the context.
  static std::optional<WideCuts> from(const FactorGraph& graph, const Context& context);

  // Whether the whole energy is one BinaryEnergy, and whether that is submodular.
  [[nodiscard]] bool binary() const { return binary_; }
  bool submodular();
  // Whether every wide term is a CountTerm, so that its moves are exact.
  [[nodiscard]] bool counts_only() const { return std::ranges::count(fit_of_, kNone) == 0; }

  // For a binary graph. Its `states` are kFree where roof duality leaves them open, helpers too,
  // and then there is no energy. Some minimum has all the others.
  Solution roof_dual();
  // From `given`, which may be empty or forbidden.
  Solution improve(MoveKind kind, std::span<const State> given, std::size_t most_cycles);

 private:
  struct Labelling {
    std::vector<State> states;
    double energy = kInfinity;
  };

  WideCuts(const FactorGraph& graph, WideTerms terms, const Context& context);
  bool model_terms();
  // Of the move in which each variable chooses between zero_ and one_.
  BinaryEnergy move_energy();
  void add_table(std::span<const VarId> variables, FunctionRef<double()> evaluate,
                 BinaryEnergy& energy);
  void add_counts(Index term, BinaryEnergy& energy);
  void offer_both_labels();
  bool try_move(std::vector<State>& states, double& energy);
  [[nodiscard]] bool allows(VarId v, State label) const;
  [[nodiscard]] State most_labels() const;
  // No expansion is made to the label `banned`.
  Cycles descend(MoveKind kind, Labelling& now, std::size_t most_cycles, State banned = kFree);
  void exchange_labels(Labelling& best);

  const FactorGraph* graph_;
  const Context* context_;
  WideTerms terms_;
  std::vector<CountTerm> fits_;
  Buffer<Index> fit_of_;  // per term, or kNone
  bool binary_ = false;
  double forbidden_ = 0;  // stands in for an infinite energy: no allowed state has as much
  std::vector<State> zero_;
  std::vector<State> one_;
  std::vector<State> scratch_;
  Buffer<Node> nodes_;  // per variable; kNone where it has no choice
};

// WideCuts::from(), or NoAnswer (unsupported) in the name of `engine`.
WideCuts require_wide_cuts(const FactorGraph& graph, std::string_view engine,
                           const Context& context);

}  // namespace sepset::pairwise
