#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "runtime/dispatch/engines.hpp"
#include "runtime/dispatch/repetitions.hpp"
#include "runtime/support/units.hpp"

namespace sepset {
namespace {

// A target with a choice of states.
struct OpenTarget {
  VarId variable;
  State states;
  std::size_t column;  // in a row of the answer
};

std::vector<OpenTarget> open_targets(const FactorGraph& graph, const Task& task) {
  std::vector<OpenTarget> open;
  std::size_t column = 0;
  for_each_variable(task.targets, [&](VarId v) {
    const State states = graph.block_of(v).cardinality;
    if (graph.clamp_of(v) == kFree && states > 1) open.push_back({v, states, column});
    ++column;
  });
  return open;
}

// The states that agree with `row` on the first `fixed` open targets, and avoid `excluded` on the
// next. Once the part is solved, `row` is the best of them that is known.
struct Share {
  std::vector<State> row;
  std::size_t fixed = 0;
  std::vector<State> excluded;
  double energy = kInfinity;
  double bound = -kInfinity;  // proven, below each of their energies

  [[nodiscard]] bool settled() const { return bound >= energy; }
};

class Partition {
 public:
  Partition(const FactorGraph& graph, const Task& task, const Engine& engine,
            const Context& context)
      : graph_(graph),
        one_{.kind = Task::Kind::map, .targets = task.targets},
        count_(task.count),
        open_(open_targets(graph, task)),
        engine_(engine),
        context_(context) {
    const auto is_free = [&](VarId v) { return graph.clamp_of(v) == kFree; };
    std::vector<bool> is_target(graph.variable_count());
    for_each_variable(task.targets, [&](VarId v) { is_target[v] = true; });
    for (VarId v = 0; v < is_target.size(); ++v) sums_ = sums_ || (is_free(v) && !is_target[v]);
    quiet_.progress = nullptr;
  }

  Solution run() {
    Solution result = run_engine(engine_, graph_, one_, context_);
    choose_engine(result.summary);
    proving_ = result.summary.exact;
    std::vector<Share> ranked{{.row = std::exchange(result.states, {}), .energy = result.energy}};
    while (ranked.size() < count_ && !context_.should_stop()) {
      split(ranked.back(), ranked.size());
      if (waiting_.empty()) break;
      ranked.push_back(std::move(waiting_.front()));
      waiting_.erase(waiting_.begin());
    }
    // A part may hold a better state than the engine found in the whole.
    std::ranges::stable_sort(ranked, {}, &Share::energy);
    for (const Share& share : ranked) {
      result.states.insert(result.states.end(), share.row.begin(), share.row.end());
      result.energies.push_back(share.energy);
    }
    result.energy = result.energies.front();
    const double last = ranked.size() == count_ ? result.energies.back() : kInfinity;
    result.summary.stopped = result.summary.stopped || context_.should_stop();
    result.summary.exact = proving_ && doubt_ >= last && !result.summary.stopped;
    return result;
  }

 private:
  // `auto` would look for an elimination order in every part.
  void choose_engine(const Summary& first) {
    const auto* automatic = std::get_if<AutoOptions>(&engine_);
    if (automatic == nullptr) return;
    engine_ = first.engine == GraphCutOptions::kName ? Engine(GraphCutOptions{})
                                                     : Engine(SearchOptions{automatic->effort});
  }

  // All the parts together get about the search's usual work, and the doubtful ones as much again.
  void split(const Share& last, std::size_t ranked) {
    const std::size_t room = count_ - ranked;
    const auto splits = static_cast<double>(count_ - 1);
    const auto parts = static_cast<double>(open_.size() - last.fixed);
    std::vector<Share> fresh;
    for (std::size_t i = last.fixed; i < open_.size() && !context_.should_stop(); ++i) {
      context_.report(
          "ranking",
          (static_cast<double>(ranked - 1) + static_cast<double>(i - last.fixed) / parts) / splits);
      Share share{last.row, i, i == last.fixed ? last.excluded : std::vector<State>()};
      share.excluded.push_back(last.row[open_[i].column]);
      if (std::ssize(share.excluded) == open_[i].states) continue;
      if (!sums_) try_neighbours(share);
      improve(share, 1 / (splits * parts));
      fresh.push_back(std::move(share));
    }
    if (proving_ && std::holds_alternative<SearchOptions>(engine_)) {
      const double cutoff = cutoff_with(fresh, room);
      const auto doubtful = [&](const Share& s) { return !s.settled() && s.bound < cutoff; };
      const auto count = static_cast<double>(std::ranges::count_if(fresh, doubtful));
      for (Share& share : fresh) {
        if (doubtful(share) && 2 * count < parts) improve(share, 1 / (splits * count));
      }
    }
    for (Share& share : fresh) {
      if (!share.settled()) doubt_ = std::min(doubt_, share.bound);
      if (share.energy < kInfinity) waiting_.push_back(std::move(share));
    }
    std::ranges::stable_sort(waiting_, {}, &Share::energy);
    waiting_.resize(std::min(waiting_.size(), room));
  }

  // No state above this energy will be ranked.
  [[nodiscard]] double cutoff_with(const std::vector<Share>& fresh, std::size_t room) const {
    std::vector<double> energies;
    energies.reserve(fresh.size() + waiting_.size());
    for (const Share& share : fresh) energies.push_back(share.energy);
    for (const Share& share : waiting_) energies.push_back(share.energy);
    std::ranges::sort(energies);
    return energies.size() < room ? kInfinity : energies[room - 1];
  }

  // The state that was split, with one change, is often better than what a brief search finds.
  void try_neighbours(Share& share) const {
    std::vector<State> all = graph_.clamped;
    all.resize(graph_.variable_count());
    std::size_t column = 0;
    for_each_variable(one_.targets, [&](VarId v) { all[v] = share.row[column++]; });
    const OpenTarget& target = open_[share.fixed];
    for (State state = 0; state < target.states; ++state) {
      if (std::ranges::count(share.excluded, state) > 0) continue;
      all[target.variable] = state;
      const double energy = energy_of(graph_, all);
      if (energy >= share.energy) continue;
      share.energy = energy;
      share.row[target.column] = state;
    }
  }

  [[nodiscard]] FactorGraph graph_of(const Share& share) const {
    FactorGraph graph = graph_;
    for (const OpenTarget& target : std::span(open_).first(share.fixed)) {
      graph.clamp(target.variable, share.row[target.column]);
    }
    const OpenTarget& target = open_[share.fixed];
    Buffer<double> energies(target.states, 0.0);
    for (const State state : share.excluded) energies[state] = kInfinity;
    if (std::ssize(share.excluded) + 1 == target.states) {
      graph.clamp(target.variable,
                  static_cast<State>(std::ranges::min_element(energies) - energies.begin()));
    } else {
      graph.add_factor({&target.variable, 1}, Tables::Scale::energy, std::move(energies));
    }
    return graph;
  }

  void improve(Share& share, double of_effort) const {
    Engine engine = engine_;
    if (auto* search = std::get_if<SearchOptions>(&engine)) search->effort *= of_effort;
    try {
      Solution found = run_engine(engine, graph_of(share), one_, quiet_);
      if (found.energy < share.energy) {
        share.row = std::move(found.states);
        share.energy = found.energy;
      }
      share.bound = found.summary.exact
                        ? share.energy
                        : std::max(share.bound, found.lower_bound.value_or(-kInfinity));
    } catch (const NoAnswer& error) {
      using enum NoAnswer::Reason;
      if (error.reason() == too_large || error.reason() == unsupported) throw;
      if (error.reason() == impossible) share.bound = kInfinity;
    }
  }

  const FactorGraph& graph_;
  Task one_;
  std::size_t count_;
  std::vector<OpenTarget> open_;
  Engine engine_;
  const Context& context_;
  Context quiet_ = context_;
  bool sums_ = false;           // some free variable is no target
  bool proving_ = false;        // the first state is proven
  std::vector<Share> waiting_;  // the best first
  double doubt_ = kInfinity;    // below every state that may have been missed
};

}  // namespace

std::optional<NoAnswer> refusal_to_partition(const FactorGraph& graph, const Task& task) {
  constexpr double kFactorsOfARun = 100;  // what setting out costs
  const double runs =
      static_cast<double>(task.count - 1) * static_cast<double>(open_targets(graph, task).size());
  const auto factors = static_cast<double>(graph.factor_count());
  const double size = std::max(factors, static_cast<double>(count_variables(task.targets)));
  if (runs * (size + kFactorsOfARun) <= kMostRepeatedFactors) return std::nullopt;
  return NoAnswer(
      NoAnswer::Reason::too_large,
      fmt::format("without a junction tree, the {} best states take up to {} runs of an "
                  "optimizer on {} factors, which is past the limit; ask for {}",
                  format_count(static_cast<double>(task.count)), format_count(runs),
                  format_count(factors),
                  task.count > 2 ? "fewer" : "the best alone, or for samples"));
}

Solution rank_by_partitioning(const FactorGraph& graph, const Task& task, const Engine& engine,
                              const Context& context) {
  if (const std::optional<NoAnswer> refusal = refusal_to_partition(graph, task))
    throw NoAnswer(*refusal);
  return Partition(graph, task, engine, context).run();
}

}  // namespace sepset
