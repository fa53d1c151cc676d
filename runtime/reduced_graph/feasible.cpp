#include "runtime/reduced_graph/feasible.hpp"

#include <algorithm>

#include "runtime/reduced_graph/domains.hpp"
#include "runtime/reduced_graph/sat.hpp"
#include "runtime/support/indexed_heap.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::reduced {
namespace {

class Search {
 public:
  Search(const ReducedGraph& graph, const Context& context, const SearchHints& hints)
      : graph_(graph),
        context_(context),
        domains_(graph),
        queue_(graph.variable_count()),
        weight_(graph.variable_count(), 1.0),
        random_(Random(context.seed).keyed(hints.stream)) {
    for (std::size_t v = 0; v < hints.urgency.size(); ++v) {
      weight_[v] = hints.urgency[v] < 0 ? 0 : 1.0 + hints.urgency[v];
    }
    for (VarId v = 0; v < graph.variable_count(); ++v) offer(v);
  }

  bool run(std::vector<State>& states, double effort) {
    wish_ = states;
    const double budget = effort * kFullEffort + kSweepsAllowed * graph_.sweep_work();
    double patience = kFirstPatience + graph_.variable_count() / kFirstPatience;
    for (std::size_t round = 0; static_cast<double>(domains_.work()) < budget; ++round) {
      domains_.set_lazy(round == 0);
      if (descend(patience, budget)) {
        for (VarId v = 0; v < states.size(); ++v) {
          if (weight_[v] > 0) states[v] = choose(v);
        }
        return true;
      }
      if (context_.should_stop()) break;
      if (!decisions_.empty()) retract(decisions_.front().removals);
      decisions_.clear();
      patience *= kPatienceGrowth;
      // Parity checks defeat backtracking, but like many constraints they allow "all off".
      if (round == kPlainRound) std::ranges::fill(wish_, 0);
      if (round == kPlainRound + 1) wish_ = states;
    }
    return false;
  }

 private:
  // The work allowed: a fixed part, in table entries, and one that grows with the model.
  static constexpr double kFullEffort = 1e8;
  static constexpr double kSweepsAllowed = 100;
  // Contradictions before a restart. Their number grows, so that the search is complete.
  static constexpr double kFirstPatience = 100;
  static constexpr double kPatienceGrowth = 1.2;
  static constexpr double kBumpGrowth = 0.02;  // recent conflicts count for more
  static constexpr std::size_t kPlainRound = 8;

  struct Decision {
    VarId variable;
    State state;
    std::size_t removals;  // before it
  };

  // Whether every variable got a state within `patience` contradictions.
  bool descend(double patience, double budget) {
    for (std::size_t step = 1; !queue_.empty(); ++step) {
      if (patience <= 0 || static_cast<double>(domains_.work()) > budget) return false;
      if (step % 1024 == 0 && context_.should_stop()) return false;
      const VarId v = queue_.pop();
      if (domains_.size(v) == 1) continue;
      Decision last{v, choose(v), domains_.removals().size()};
      decisions_.push_back(last);
      for (bool consistent = domains_.assign(v, last.state); !consistent; --patience) {
        for (const Edge& edge : graph_.scope(domains_.culprit())) weight_[edge.variable] += bump_;
        bump_ += kBumpGrowth;
        if (decisions_.empty()) throw NoAnswer::impossible();
        last = decisions_.back();
        decisions_.pop_back();
        retract(last.removals);
        consistent = domains_.forbid(last.variable, last.state);
      }
      for (const auto [u, state] : domains_.removals().subspan(last.removals)) offer(u);
    }
    return true;
  }

  void retract(std::size_t count) {
    touched_.clear();
    for (const auto [v, state] : domains_.removals().subspan(count)) {
      if (touched_.empty() || touched_.back() != v) touched_.push_back(v);
    }
    domains_.undo(count);
    for (const VarId v : touched_) offer(v);
  }

  void offer(VarId v) {
    if (weight_[v] > 0 && domains_.size(v) > 1) queue_.set(v, weight_[v] / domains_.size(v));
  }

  // The wish if it is live, else the best live state, with ties broken at random. The choice
  // becomes the wish, so that a restart keeps the parts that were solved.
  State choose(VarId v) {
    const std::size_t first = graph_.first_state[v];
    if (domains_.live(first + wish_[v])) return wish_[v];
    const State states = graph_.states(v);
    const auto turn = static_cast<State>(random_.below(states));
    double least = kInfinity;
    for (State i = 0; i < states; ++i) {
      const State s = (i + turn) % states;
      if (!domains_.live(first + s) || graph_.unary[first + s] >= least) continue;
      least = graph_.unary[first + s];
      wish_[v] = s;
    }
    return wish_[v];
  }

  const ReducedGraph& graph_;
  const Context& context_;
  Domains domains_;
  VariableQueue queue_;
  std::vector<double> weight_;  // 0: not to be searched
  double bump_ = 1;
  Random random_;
  std::vector<State> wish_;
  std::vector<Decision> decisions_;
  std::vector<VarId> touched_;
};

// False if it cannot tell.
bool learn_clauses(const ReducedGraph& graph, std::vector<State>& states, const Context& context,
                   const SearchHints& hints) {
  constexpr double kFullWork = 1e9;
  std::vector<State> found = states;
  Verdict verdict = Verdict::unknown;
  try {
    verdict = SatSolver(graph, context).solve(found, hints.effort * kFullWork);
  } catch (const NoAnswer&) {
    return false;  // backtracking needs less memory
  }
  if (verdict == Verdict::impossible) throw NoAnswer::impossible();
  for (VarId v = 0; verdict == Verdict::possible && v < states.size(); ++v) {
    if (hints.urgency.empty() || hints.urgency[v] >= 0) states[v] = found[v];
  }
  return verdict == Verdict::possible;
}

}  // namespace

bool try_make_feasible(const ReducedGraph& graph, std::vector<State>& states,
                       const Context& context, const SearchHints& hints) {
  if (!graph.has_zeros) {
    for (VarId v = 0; v < states.size(); ++v) {
      if (graph.unary_of(v)[states[v]] == kInfinity) states[v] = least_state(graph.unary_of(v));
    }
    return true;
  }
  if (graph.energy(states) < kInfinity) return true;
  context.require_memory(
      60.0 * graph.variable_count() + 9.0 * static_cast<double>(graph.unary.size()),
      "the search for a possible state");
  // Backtracking keeps nearer to the wish, and starts at once.
  constexpr double kFirstShare = 0.05;
  const auto backtrack = [&](double share) {
    return Search(graph, context, hints).run(states, share * hints.effort);
  };
  if (backtrack(kFirstShare)) return true;
  if (context.should_stop()) return false;
  return learn_clauses(graph, states, context, hints) || backtrack(1);
}

void make_feasible(const ReducedGraph& graph, std::vector<State>& states, const Context& context,
                   const SearchHints& hints) {
  if (try_make_feasible(graph, states, context, hints)) return;
  context.throw_if_stopped();
  throw NoAnswer(NoAnswer::Reason::none_found,
                 "none found: the search met no state of positive weight, and did not prove that "
                 "the evidence is impossible; `jt` can decide, if it fits the memory limit");
}

std::vector<State> quick_witness(const ReducedGraph& graph, const Context& context) {
  constexpr double kQuickEffort = 0.01;
  std::vector<State> states = graph.unary_minimum();
  if (!try_make_feasible(graph, states, context, {.effort = kQuickEffort})) states.clear();
  return states;
}

std::vector<State> feasible_near(const ReducedGraph& graph, std::span<const State> preferred,
                                 const Context& context) {
  context.require_memory(40.0 * graph.variable_count(), "local search");
  std::vector<State> states(preferred.begin(), preferred.end());
  if (states.empty()) states = graph.unary_minimum();
  make_feasible(graph, states, context);
  return states;
}

}  // namespace sepset::reduced
