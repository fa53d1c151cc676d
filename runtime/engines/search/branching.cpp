#include "runtime/engines/search/branching.hpp"

#include "runtime/support/memory.hpp"

namespace sepset::search {

BranchAndBound::BranchAndBound(const ReducedGraph& graph, Incumbent& best, bool smooth,
                               Meter& meter)
    : graph_(graph), best_(best), meter_(meter), dual_(graph, best, meter), smooth_(smooth) {
  open_.push({0, kNone});
  for (VarId v = 0; v < graph.variable_count(); ++v)
    weights_.push_back(1.0 + static_cast<double>(graph.links_of(v).size()));
}

double BranchAndBound::bound() const {
  if (open_.empty()) return kInfinity;
  const double least = std::max(root_bound_, open_.top().bound);
  return least < best_.cutoff() ? least : kInfinity;
}

State BranchAndBound::cheapest_state(VarId v) const {
  const std::span<const double> costs = dual_.costs(v);
  return costs[best_.states[v]] == 0 ? best_.states[v] : reduced::least_state(costs);
}

States BranchAndBound::cheapest_states() const {
  States x(graph_.variable_count());
  for (VarId v = 0; v < x.size(); ++v) x[v] = cheapest_state(v);
  return x;
}

std::vector<double> BranchAndBound::doubts() {
  const std::size_t root = dual_.mark();
  std::vector<double> costs(graph_.unary.begin(), graph_.unary.end());
  if (dual_.sweep(0, Dual::Flow::even) && dual_.sweep(0, Dual::Flow::even)) {
    for (VarId v = 0; v < graph_.variable_count(); ++v)
      std::ranges::copy(dual_.costs(v), &costs[graph_.first_state[v]]);
  }
  dual_.undo(root);
  return costs;
}

void BranchAndBound::advance(double limit) {
  constexpr double kPaid = 0.02;  // as a part of the gap
  // As long as cooling the root has paid, it is done again more slowly. Open nodes stay valid.
  if (smooth_ && branching_ && replaying_ + diving_ > 2 * rooting_ &&
      root_bound_ - smoothed_from_ > kPaid * (best_.energy - root_bound_)) {
    branching_ = false;
    coolings_ = 0;
    sweeps_per_cooling_ *= 4;
  }
  if (!branching_) {
    const double start = meter_.spent;
    if (!raise_root(limit)) open_ = {};
    rooting_ += meter_.spent - start;
    return;
  }
  if (best_.cutoff() < root_cutoff_) {
    root_cutoff_ = best_.cutoff();
    if (!dual_.sweep(0, Dual::Flow::onwards) || !dual_.propagate()) open_ = {};
  }
  while (bound() < kInfinity && !meter_.past(limit)) {
    const Node node = open_.top();
    open_.pop();
    search_from(node, limit);
  }
}

// Plain sweeps until they stall; then smoothed ones, ever colder; then plain ones again.
bool BranchAndBound::raise_root(double limit) {
  const int coolings = smooth_ ? 8 : 0;
  const double stall = smooth_ ? 1e-3 : 1e-2;  // as a part of the gap
  while (!branching_ && !meter_.past(limit)) {
    const double before = dual_.bound();
    if (!dual_.sweep(temperature_, Dual::Flow::onwards)) return false;
    root_bound_ = std::max(root_bound_, dual_.bound());
    const double gap = best_.energy - root_bound_;
    if (temperature_ > 0) {
      if (++sweeps_ % sweeps_per_cooling_ != 0) continue;
      temperature_ = ++coolings_ < coolings ? temperature_ / 2 : 0;
    } else if (dual_.bound() - before <= stall * gap) {
      branching_ = coolings_ == coolings;
      if (branching_) break;
      temperature_ = 2 * best_.energy / graph_.variable_count();
      smoothed_from_ = root_bound_;
    }
  }
  best_.offer({graph_, cheapest_states()});
  return true;
}

void BranchAndBound::search_from(Node node, double limit) {
  meter_.context.require_memory(64.0 * static_cast<double>(decisions_.size()), "branch and bound");
  const double start = meter_.spent;
  const std::size_t root = dual_.mark();
  bool open = true;
  for (Index d = node.last; open && d != kNone; d = decisions_[d].parent)
    open = dual_.decide(decisions_[d].choice, decisions_[d].keep);
  open = open && dual_.propagate();
  const double middle = meter_.spent;
  if (open) dive(node, limit);
  dual_.undo(root);

  // Dives grow until it is only a small part of the work to return to their starts.
  constexpr std::size_t kMostPatience = 1 << 14;
  replaying_ += middle - start;
  diving_ += meter_.spent - middle;
  if (replaying_ > diving_ / 8) {
    patience_ = std::min(2 * patience_, kMostPatience);
  } else if (replaying_ < diving_ / 16) {
    patience_ = (patience_ + 1) / 2;
  }
}

BranchAndBound::Node BranchAndBound::child(Node node, Choice choice, bool keep) {
  decisions_.push_back({choice, keep, node.last});
  return {node.bound, static_cast<Index>(decisions_.size() - 1)};
}

bool BranchAndBound::descend(Node& node, Choice choice, bool keep) {
  node = child(node, choice, keep);
  if (dual_.decide(choice, keep) && dual_.propagate()) {
    if (keep && choice.variable == last_conflict_) last_conflict_ = kNone;
    return true;
  }
  for (const VarId v : dual_.culprits()) ++weights_[v];
  last_conflict_ = choice.variable;
  return false;
}

// What is left when patience or work runs out goes back among the open nodes.
void BranchAndBound::dive(Node node, double limit) {
  struct Fork {
    Node node;
    Choice choice;
    std::size_t mark;
  };
  std::vector<Fork> forks;
  bool open = true;
  const Index first = node.last;  // it is never put back as it is, which would be no progress
  for (std::size_t backtracks = 0; (open && node.last == first) || !meter_.past(limit);) {
    if (open) {
      node.bound = std::max(node.bound, dual_.bound());
      if (const std::optional<Choice> choice = choose()) {
        forks.push_back({node, *choice, dual_.mark()});
        open = descend(node, *choice, true);
      } else {
        best_.offer({graph_, cheapest_states()});
        meter_.spent += 2 * pass_work(graph_);
        open = false;
      }
      continue;
    }
    if (forks.empty() || ++backtracks > patience_) break;
    const Fork fork = forks.back();
    forks.pop_back();
    dual_.undo(fork.mark);
    node = fork.node;
    open = node.bound < best_.cutoff() && descend(node, fork.choice, false);
  }
  if (open) open_.push(node);
  for (const Fork& fork : forks) open_.push(child(fork.node, fork.choice, false));
}

// The variable that failed last, or else one of many failures, few states and no clear favourite.
std::optional<Choice> BranchAndBound::choose() {
  constexpr double kClear = 0.05;  // the lead that halves a score, as a part of the gap
  VarId chosen = last_conflict_;
  if (chosen == kNone || dual_.size(chosen) == 1) {
    chosen = kNone;
    const double clear = kClear * (best_.cutoff() - dual_.bound());
    double highest = 0;
    for (VarId v = 0; v < graph_.variable_count(); ++v) {
      if (dual_.size(v) == 1 || weights_[v] <= highest * dual_.size(v)) continue;
      const double score = weights_[v] / dual_.size(v) / (1 + second_least(dual_.costs(v)) / clear);
      if (chosen != kNone && !(score > highest)) continue;
      highest = score;
      chosen = v;
    }
    meter_.spent += 100 + 1.5 * static_cast<double>(graph_.unary.size());
  }
  if (chosen == kNone) return std::nullopt;
  return Choice{chosen, cheapest_state(chosen)};
}

}  // namespace sepset::search
