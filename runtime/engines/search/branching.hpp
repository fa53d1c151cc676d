#pragma once

#include <queue>

#include "runtime/engines/search/dual.hpp"

namespace sepset::search {

// Branch and bound on the dual, in steps of a given amount of work. It first raises the bound of
// the whole graph. Then it takes the open node of the least bound, and searches depth first from it
// for a while (hybrid best-first search; Allouche et al. 2015), so the bound rises as it goes.
class BranchAndBound {
 public:
  // Improves the incumbent, as others may between the steps. If `smooth`, the root gets many more
  // sweeps, for a bound nearer to that of the linear relaxation.
  BranchAndBound(const ReducedGraph& graph, Incumbent& best, bool smooth, Meter& meter);

  // Works until the meter reaches `limit`, or the root's bound has settled for the first time.
  void advance(double limit);

  // No state that beats the incumbent has less energy. +inf if there is none.
  [[nodiscard]] double bound() const;
  [[nodiscard]] bool branching() const { return branching_; }
  // Before any decision. Meaningless once the bound is +inf.
  [[nodiscard]] const Dual& root() const { return dual_; }
  // Like ReducedGraph::unary: how much the root's dual holds against each state.
  std::vector<double> doubts();

 private:
  struct Decision {
    Choice choice;
    bool keep;
    Index parent;
  };
  struct Node {
    double bound;
    Index last;  // of its decisions, or kNone

    // The least bound comes first, and then the latest node.
    bool operator<(const Node& other) const {
      return bound > other.bound || (bound == other.bound && last < other.last);
    }
  };

  bool raise_root(double limit);
  void search_from(Node node, double limit);
  void dive(Node node, double limit);
  bool descend(Node& node, Choice choice, bool keep);
  Node child(Node node, Choice choice, bool keep);
  [[nodiscard]] State cheapest_state(VarId v) const;
  [[nodiscard]] States cheapest_states() const;
  std::optional<Choice> choose();

  const ReducedGraph& graph_;
  Incumbent& best_;
  Meter& meter_;
  Dual dual_;
  bool smooth_;

  bool branching_ = false;
  double root_bound_ = 0;
  double root_cutoff_ = kInfinity;  // what the root was last pruned with
  double temperature_ = 0;
  int coolings_ = 0;
  int sweeps_ = 0;
  int sweeps_per_cooling_ = 4;
  double rooting_ = 0;  // work
  double smoothed_from_ = 0;

  std::vector<Decision> decisions_;
  std::priority_queue<Node> open_;
  std::vector<double> weights_;  // per variable: its degree, and the failures that it had a part in
  VarId last_conflict_ = kNone;
  std::size_t patience_ = 1;  // the backtracks of one dive
  double replaying_ = 0;      // work
  double diving_ = 0;
};

}  // namespace sepset::search
