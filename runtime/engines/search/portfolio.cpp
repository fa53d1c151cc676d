#include "runtime/engines/search/portfolio.hpp"

#include "runtime/engines/search/branching.hpp"
#include "runtime/engines/search/explorer.hpp"
#include "runtime/engines/search/finish.hpp"
#include "runtime/engines/search/simplify.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::search {
namespace {

// False if `work` ran out of memory or was stopped. The state so far is still an answer.
template <class Work>
bool survives(Work work) {
  try {
    work();
    return true;
  } catch (const NoAnswer& error) {
    if (error.reason() == NoAnswer::Reason::impossible) throw;
  } catch (const PastCeiling&) {
    return false;
  }
  return false;
}

// Whether there is work and room for a graph with a table of its own in each factor.
bool may_copy(const ReducedGraph& graph, double limit, const Meter& meter) {
  constexpr double kWorkPerEntry = 40;
  constexpr double kBytesPerEntry = 64;
  const double entries = count_entries(graph) + 10.0 * graph.factor_count();
  return !meter.past(limit - kWorkPerEntry * entries) &&
         kBytesPerEntry * entries < memory_left(meter.context);
}

// The methods take turns on one connected graph, and share the best state.
class Portfolio {
 public:
  Portfolio(const ReducedGraph& graph, const States& x, const Request& request, Meter& meter)
      : graph_(graph),
        request_(request),
        meter_(meter),
        best_{{graph, x}, request.unit},
        start_(meter.spent),
        entries_(graph.sweep_work() / 2),
        explorer_(graph, best_, request, meter),
        core_(graph, best_, request, meter) {
    const bool all = request.methods == Request::Methods::all;
    for (Turn& turn : turns_) turn.open = all;
    turns_[kTree].open = true;
  }

  // Until there is a proof, the work is spent, or the bound has removed many states.
  void run() {
    double elimination = kInfinity;
    survives([&] { elimination = elimination_work(graph_, request_.limit - start_, meter_); });
    progress_at_ = meter_.spent;
    while (!proven() && !narrowed_ && !meter_.past(request_.limit)) {
      // It is sure to finish, so the others only get the time to show that they are far quicker.
      constexpr double kTrivial = 1e5;
      if (elimination < request_.limit - meter_.spent &&
          (elimination < kTrivial + 4 * (meter_.spent - start_) || stalled() ||
           elimination > 0.8 * (request_.limit - meter_.spent))) {
        survives([&] { eliminated_ = eliminate(graph_, best_, request_.limit, meter_); });
        elimination = kInfinity;
      } else if (stalled() || !take_turn()) {
        break;
      }
    }
  }

  [[nodiscard]] const Incumbent& best() const { return best_; }
  [[nodiscard]] double bound() const { return proven() ? best_.energy : sure_bound(); }
  // The states that are left, if they are worth a new start.
  std::optional<Subproblem> take_narrowed() { return std::move(narrowed_); }

 private:
  enum Method : std::uint8_t { kTree, kRegion, kAnnealing, kBlocks, kCore, kShortlist, kMethods };
  struct Turn {
    double spent = 0;
    bool open = true;
  };

  // The dual's sums are only as precise as the energies that it has seen.
  [[nodiscard]] bool precise() const {
    constexpr double kMostShrinkage = 64;
    return best_.energy >= tree_energy_ / kMostShrinkage;
  }
  [[nodiscard]] double sure_bound() const { return precise() ? bound_ : 0; }
  [[nodiscard]] bool proven() const { return eliminated_ || sure_bound() >= best_.cutoff(); }

  // A small model is not worth the whole effort.
  [[nodiscard]] bool stalled() const {
    constexpr double kWorkPerEntry = 3e5;
    constexpr double kPatience = 4;
    return meter_.spent - progress_at_ >
           request_.effort * kWorkPerEntry * entries_ + kPatience * (progress_at_ - start_);
  }

  // The method that is furthest behind its share. The last one to improve the state has more.
  [[nodiscard]] std::optional<Method> next_method() const {
    constexpr std::array<double, kMethods> kShares{1, 0.7, 1.5, 0.7, 0.4, 0.8};
    constexpr double kLead = 2.5;
    std::optional<Method> next;
    double least = kInfinity;
    for (std::uint8_t m = 0; m < kMethods; ++m) {
      const bool ready = m == kCore ? tree_ && tree_->branching() && precise()
                                    : m != kShortlist || explorer_.guided();
      if (!turns_[m].open || !ready) continue;
      const double used = (1 + turns_[m].spent) / kShares[m] / (m == leader_ ? kLead : 1);
      if (used >= least) continue;
      least = used;
      next = static_cast<Method>(m);
    }
    return next;
  }

  bool take_turn() {
    const std::optional<Method> method = next_method();
    if (!method) return false;
    const double before = meter_.spent;
    const double energy = best_.energy;
    const double slice = 1e4 + 20 * entries_ + turns_[*method].spent / 8;
    if (!survives([&] { step(*method, std::min(request_.limit, before + slice)); })) {
      turns_[*method].open = false;
      if (*method == kTree) tree_.reset();
    }
    meter_.spent += pass_work(graph_);
    turns_[*method].spent += meter_.spent - before;
    if (best_.energy < energy * (1 - kTie)) {
      leader_ = *method;
      progress_at_ = meter_.spent;
    }
    if (request_.methods == Request::Methods::all)
      meter_.context.report("search", std::min(meter_.spent / request_.limit, 1.0));
    return true;
  }

  void step(Method method, double limit) {
    switch (method) {
      case kTree:
        return branch(limit);
      case kRegion:
        return explorer_.search_region(limit);
      case kShortlist:
        return explorer_.search_shortlist(limit);
      case kAnnealing:
        return explorer_.anneal_sites(limit);
      case kBlocks:
        return explorer_.anneal_blocks(limit);
      default:
        bound_ = std::max(bound_, core_.advance(tree_->root(), limit));
        turns_[kCore].open = !core_.given_up();
    }
  }

  void branch(double limit) {
    const bool all = request_.methods == Request::Methods::all;
    if (!tree_ || !precise()) {
      tree_.emplace(graph_, best_, all, meter_);
      tree_energy_ = best_.energy;
      bound_ = 0;
    }
    const bool at_root = !tree_->branching();
    tree_->advance(limit);
    bound_ = std::max(bound_, tree_->bound());
    if (!all || !precise() || proven()) return;
    if (at_root && (tree_->branching() || turns_[kTree].spent >= 2 * hinted_at_)) {
      hinted_at_ = turns_[kTree].spent + 20 * entries_;
      explorer_.follow(tree_->doubts());
    }
    narrow();
  }

  void narrow() {
    constexpr double kWorthwhile = 0.7;
    const Dual& dual = tree_->root();
    ListsOf<State> choices;
    double left = 0;
    for (VarId v = 0; v < graph_.variable_count(); ++v) {
      choices.push(best_.states[v]);
      for (State s = 0; s < graph_.states(v); ++s) {
        if (s != best_.states[v] && dual.costs(v)[s] < kInfinity) choices.push(s);
      }
      choices.close();
      left += choices[v].size() > 1 ? static_cast<double>(choices[v].size()) : 0;
    }
    if (left > kWorthwhile * static_cast<double>(graph_.unary.size())) return;
    survives([&] {
      Restriction restriction(graph_, meter_);
      for (VarId v = 0; v < graph_.variable_count(); ++v) {
        if (choices[v].size() > 1) restriction.keep(v, choices[v]);
      }
      narrowed_ = restriction.finish(best_.states);
    });
  }

  const ReducedGraph& graph_;
  const Request& request_;
  Meter& meter_;
  Incumbent best_;
  double start_;
  double entries_;
  Explorer explorer_;
  Core core_;
  std::optional<BranchAndBound> tree_;
  double tree_energy_ = 0;  // the incumbent's, when the tree was made
  std::array<Turn, kMethods> turns_;
  Method leader_ = kMethods;
  double progress_at_ = 0;
  double hinted_at_ = 0;  // of the tree's work
  double bound_ = 0;
  bool eliminated_ = false;
  std::optional<Subproblem> narrowed_;
};

double minimize_connected(const ReducedGraph& graph, States& x, const Request& request,
                          Meter& meter) {
  std::optional<Subproblem> rest;
  double bound = 0;
  {
    Portfolio portfolio(graph, x, request, meter);
    portfolio.run();
    x = portfolio.best().states;
    bound = portfolio.bound();
    rest = portfolio.take_narrowed();
    if (!rest) return portfolio.best().energy - bound;
  }
  const double gap = minimize(rest->graph, rest->states, request, meter);
  rest->lift.apply(rest->states, x);
  return gap == 0 ? 0 : std::min(gap, std::max(graph.energy(x) - bound, kTie * gap));
}

// The small parts go first, and leave the work that they do not need to the others.
double minimize_parts(const ReducedGraph& graph, States& x, const Request& request, Meter& meter) {
  const reduced::Traversal walk = reduced::traverse(graph);
  std::vector<std::span<const VarId>> parts;
  for (std::size_t begin = 0, end = 1; end <= x.size(); ++end) {
    if (end < x.size() && walk.parent[walk.order[end]] != kNone) continue;
    parts.emplace_back(&walk.order[begin], end - begin);
    begin = end;
  }
  meter.spent += 3 * pass_work(graph);
  if (parts.size() == 1 || !may_copy(graph, request.limit, meter))
    return minimize_connected(graph, x, request, meter);
  std::ranges::stable_sort(parts, {}, &std::span<const VarId>::size);
  Restriction restriction(graph, meter);
  auto left = static_cast<double>(x.size());
  double gap = 0;
  for (const std::span<const VarId> variables : parts) {
    const auto size = static_cast<double>(variables.size());
    Request own = request;
    own.limit = meter.spent + (request.limit - meter.spent) * size / left;
    left -= size;
    if (variables.size() == 1) {
      x[variables[0]] = reduced::least_state(graph.unary_of(variables[0]));
      continue;
    }
    const bool done = survives([&] {
      std::vector<VarId> ascending(variables.begin(), variables.end());
      std::ranges::sort(ascending);
      for (const VarId v : ascending) restriction.keep_all(v, x[v]);
      Subproblem part = restriction.finish(x);
      gap += minimize_connected(part.graph, part.states, own, meter);
      part.lift.apply(part.states, x);
    });
    if (!done) return graph.energy(x);
  }
  return gap;
}

}  // namespace

double minimize(const ReducedGraph& graph, States& x, const Request& request, Meter& meter) {
  // Each step's lift, and the state that it lifts into. Only the last graph is kept.
  std::vector<std::pair<Lift, States>> steps;
  ReducedGraph smallest;
  const ReducedGraph* current = &graph;
  const auto take = [&](std::optional<Subproblem> part) {
    if (!part) return false;
    steps.reserve(steps.size() + 1);  // so that nothing can fail once x has changed
    steps.emplace_back(std::move(part->lift), std::exchange(x, std::move(part->states)));
    smallest = std::move(part->graph);
    current = &smallest;
    return true;
  };
  const double share = (request.limit - meter.spent) / 4;
  const double limit = meter.spent + share;
  survives([&] {
    for (bool gained = true; gained && !x.empty() && may_copy(*current, limit, meter);) {
      gained = take(drop_states(*current, x, share / 8, meter));
      while (may_copy(*current, limit, meter) && take(drop_variables(*current, x, meter)))
        gained = true;
    }
  });
  double gap = 0;
  if (!x.empty() && !survives([&] { gap = minimize_parts(*current, x, request, meter); }))
    gap = current->energy(x);
  for (; !steps.empty(); steps.pop_back()) {
    auto& [lift, whole] = steps.back();
    lift.apply(x, whole);
    x = std::move(whole);
  }
  return gap;
}

}  // namespace sepset::search
