#include "runtime/engines/exact/exact.hpp"
#include "runtime/engines/search/neighbourhoods.hpp"
#include "runtime/engines/search/search.hpp"

namespace sepset {
namespace search {
namespace {

constexpr double kLeastGain = 1e-9;  // less may be rounding

class MarginalSearch {
 public:
  MarginalSearch(const FactorGraph& graph, const VarRanges& targets, Solution& best, double effort,
                 const Context& context)
      : graph_(graph),
        best_(best),
        meter_{context},
        effort_(effort),
        random_(context.seed),
        place_(graph.variable_count(), kNone),
        clamped_(graph) {
    Index next = 0;
    for_each_variable(targets, [&](VarId v) {
      if (graph.clamp_of(v) == kFree) {
        place_[v] = next;
        targets_.push_back(v);
      }
      ++next;
    });
    constexpr double kWorkPerFactor = 1500;
    planning_ = 5e4 + kWorkPerFactor * static_cast<double>(graph.factor_count());
    for (const FactorGroup& group : graph.groups)
      planning_ += 8.0 * static_cast<double>(group.tables.values->size());
    return_to_best();
  }

  void run() {
    best_.summary.exact = targets_.empty();
    if (targets_.empty()) return;
    const double limit = effort_ * kSearchWork / 2;
    bound(limit / 4);
    const ReducedGraph shape = reduced::reduce(graph_, meter_.context);
    const Task sum{.kind = Task::Kind::log_z};
    // A choice among several targets is worth some times the price of weighing one state.
    const double step =
        4 * (planning_ + estimate_exact(clamped_, {&sum, 1}, meter_.context).entries);
    const auto count = static_cast<double>(targets_.size());
    const double patience = (10 + 30 * effort_) * count;
    double size = 4;
    double covered = 0;  // targets that were free since the last gain
    for (double idle = 0; idle < patience && !best_.summary.exact && !meter_.past(limit);) {
      const std::vector<VarId> free = choose(shape, size);
      const bool settled = covered > 3 * count;
      const double before = energy_;
      if (settled) {
        return_to_best();
        shake(choose(shape, std::max(size, 1.5 * count * random_.uniform())), step);
      }
      const bool solved = improve(free, step);
      size = std::clamp(solved ? size * 1.2 : size / 1.4, 1.0, count);
      covered = settled || energy_ < before - kLeastGain ? 0 : covered + size;
      idle += std::sqrt(size);
      if (energy_ >= best_.energy - kLeastGain) continue;
      idle = 0;
      best_.energy = energy_;
      for (const VarId v : targets_) best_.states[place_[v]] = clamped_.clamp_of(v);
      meter_.context.report("search", std::min(meter_.spent / limit, 1.0));
    }
  }

 private:
  void return_to_best() {
    for (const VarId v : targets_) clamped_.clamp(v, best_.states[place_[v]]);
    energy_ = best_.energy;
  }

  // Targets that lie close together, or any.
  std::vector<VarId> choose(const ReducedGraph& shape, double size) {
    const auto count = std::min(static_cast<std::size_t>(size), targets_.size());
    for (std::size_t i = 0; i < count; ++i)
      std::swap(targets_[i], targets_[i + random_.below(targets_.size() - i)]);
    std::vector<VarId> chosen(targets_.data(), targets_.data() + count);
    if (count < targets_.size() && random_.below(4) > 0) {
      const std::size_t reach = count * graph_.variable_count() / targets_.size();
      chosen = grow_region(shape, targets_[0], reach, random_, meter_);
      std::erase_if(chosen, [&](VarId v) { return place_[v] == kNone; });
    }
    std::ranges::sort(chosen);
    return chosen;
  }

  // No value if that would take more than `most_work`.
  std::optional<Solution> eliminate(const FactorGraph& graph, Task task,
                                    std::span<const VarId> targets, double most_work) {
    for (const VarId v : targets) append_variable(task.targets, v);
    meter_.spent += planning_;
    const ExactCost cost = estimate_exact(graph, {&task, 1}, meter_.context);
    if (!cost.fits || cost.searches || cost.entries > most_work) return std::nullopt;
    const Elimination elimination(graph, {&task, 1}, meter_.context);
    meter_.spent += planning_ + 2 * cost.entries;
    if (!elimination.cost().fits || elimination.cost().searches) return std::nullopt;
    return std::move(elimination.solve(meter_.context).front());
  }

  // Answers the task for some targets, given the others, and puts them in the states that it gives.
  std::optional<Solution> replace(const Task& task, std::span<const VarId> free, double most_work) {
    FactorGraph opened = clamped_;
    for (const VarId v : free) opened.clamp(v, kFree);
    std::optional<Solution> found = eliminate(opened, task, free, most_work);
    for (std::size_t i = 0; found && i < free.size(); ++i)
      clamped_.clamp(free[i], found->states[i]);
    return found;
  }

  bool improve(std::span<const VarId> free, double most_work) {
    const std::optional<Solution> found = replace({.kind = Task::Kind::map}, free, most_work);
    if (found) energy_ = found->energy;
    if (found && free.size() == targets_.size()) best_.summary.exact = true;
    return found.has_value();
  }

  // Leaves a local optimum, by a draw from the posterior.
  void shake(std::span<const VarId> free, double most_work) {
    if (replace({.kind = Task::Kind::sample, .stream = random_.bits()}, free, most_work))
      energy_ = kInfinity;  // until it is weighed
  }

  // Maximizes over ever more targets, and sums over the others.
  void bound(double limit) {
    for (std::size_t count = 1; !meter_.past(limit); count += 1 + count / 2) {
      const std::span some(targets_.data(), std::min(count, targets_.size()));
      const std::optional<Solution> found =
          eliminate(graph_, {.kind = Task::Kind::map}, some, (limit - meter_.spent) / 4);
      if (!found) return;
      best_.lower_bound = found->energy;
      if (some.size() < targets_.size()) continue;
      for (std::size_t i = 0; i < some.size(); ++i)
        best_.states[place_[some[i]]] = found->states[i];
      best_.energy = found->energy;
      best_.summary.exact = true;
      return;
    }
  }

  const FactorGraph& graph_;
  Solution& best_;
  Meter meter_;
  double effort_;
  Random random_;
  std::vector<VarId> targets_;  // the free ones
  std::vector<Index> place_;    // per variable: of such a target in the answer, else kNone
  double planning_ = 0;         // the work of planning one elimination
  FactorGraph clamped_;         // with the targets in their current states
  double energy_ = 0;
};

}  // namespace
}  // namespace search

Solution search_marginal_map(const FactorGraph& graph, const VarRanges& targets, Solution start,
                             double effort, const Context& context) {
  try {
    if (!context.should_stop())
      search::MarginalSearch(graph, targets, start, effort, context).run();
  } catch (const NoAnswer& error) {
    if (error.reason() == NoAnswer::Reason::impossible) throw;
  }
  start.summary.stopped = !start.summary.exact && context.should_stop();
  if (start.summary.exact) {
    start.lower_bound.reset();  // as after any elimination
  } else if (start.lower_bound) {
    const double rounding = search::kLeastGain * (1 + std::abs(start.energy));
    start.lower_bound = std::min(*start.lower_bound, start.energy) - rounding;
  }
  return start;
}

}  // namespace sepset
