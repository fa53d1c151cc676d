#include "compiler/causality/identification.hpp"

#include <map>

#include "compiler/causality/simplify.hpp"
#include "compiler/limits.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/quick_xplain.hpp"
#include "runtime/support/topological_order.hpp"

namespace sepset::causality {
namespace {

using Ordered = std::vector<Node>;  // parents first

// The ancestors of the outcomes. What the exposures cannot affect comes first, so that its kernels
// never mention them.
Ordered order_ancestors(const Problem& problem) {
  const Flags above = ancestors_of(problem.dag, problem.outcomes);
  const Flags affected = descendants_of(problem.dag, problem.exposures);
  Ordered order = order_topologically(problem.dag.parent_lists()).parents_first;
  std::erase_if(order, [&](Node n) { return (above[n] & problem.observed[n]) == 0; });
  std::ranges::stable_partition(order, [&](Node n) { return affected[n] == 0; });
  return order;
}

// Searches in the graph of some observed variables and all unobserved ones.
class Subgraphs {
 public:
  Subgraphs(const Problem& problem, Budget& budget)
      : dag_(problem.dag),
        observed_(problem.observed),
        budget_(budget),
        inside_(dag_.size()),
        reached_(dag_.size()),
        district_(dag_.size()) {}

  // The districts of the ancestors of `seeds` in the graph of `set`.
  std::vector<Ordered> districts(const Ordered& set, const Nodes& seeds) {
    for (const Node n : reach_ancestors(set, seeds)) district_[n] = kNone;
    std::vector<Ordered> districts;
    for (const Node n : set) {
      if (!reached_.has(n)) continue;
      if (district_[n] == kNone) {
        label(n, districts.size());
        districts.emplace_back();
      }
      districts[district_[n]].push_back(n);
    }
    constexpr std::size_t kStepsPerList = 8;
    budget_.require(kStepsPerList * districts.size());
    return districts;
  }
  // In the last call's answer: whether the variable is there, and where.
  [[nodiscard]] bool kept(Node n) const { return reached_.has(n); }
  [[nodiscard]] Index district_of(Node n) const { return district_[n]; }

  // The set, and the observed variables with a path into it through unobserved ones.
  Nodes with_parents(const Ordered& set) {
    Nodes family = set;
    for (const Node n : reach_ancestors(set, set)) {
      for (const Node parent : dag_.parents(n)) {
        if (observed_[parent] != 0) family.push_back(parent);
      }
    }
    return as_set(std::move(family));
  }

 private:
  Nodes reach_ancestors(const Ordered& set, const Nodes& seeds) {
    inside_.clear();
    reached_.clear();
    for (const Node n : set) inside_.mark(n);
    Nodes reached = seeds;
    for (const Node n : seeds) reached_.mark(n);
    std::size_t steps = set.size();
    for (std::size_t i = 0; i < reached.size(); ++i) {
      for (const Node parent : dag_.parents(reached[i])) {
        ++steps;
        const bool present = observed_[parent] == 0 || inside_.has(parent);
        if (present && reached_.mark(parent)) reached.push_back(parent);
      }
    }
    budget_.require(steps);
    return reached;
  }

  void label(Node first, Index district) {
    const auto join = [&](Node n) {
      if (!reached_.has(n) || district_[n] != kNone) return;
      district_[n] = district;
      stack_.push_back(n);
    };
    for (join(first); !stack_.empty();) {
      const Node n = stack_.back();
      stack_.pop_back();
      for (const Node parent : dag_.parents(n)) {
        if (observed_[parent] == 0) join(parent);
      }
      if (observed_[n] == 0) std::ranges::for_each(dag_.children(n), join);
    }
  }

  const Dag& dag_;
  const Flags& observed_;
  Budget& budget_;
  Marks inside_;
  Marks reached_;
  std::vector<Index> district_;
  Nodes stack_;
};

// One run of the algorithm. Without a simplifier it only decides.
class Identifier {
 public:
  Identifier(const Problem& problem, const Ordered& order, Budget& budget)
      : problem_(problem), budget_(budget), subgraphs_(problem, budget) {
    Ordered unexposed;
    for (const Node n : order) {
      if (problem.observed[n] == 0) continue;
      everything_.push_back(n);
      if (!holds(problem.exposures, n)) unexposed.push_back(n);
    }
    goals_ = subgraphs_.districts(unexposed, problem.outcomes);
  }

  std::optional<Hedge> find_hedge() {
    Task whole{everything_, std::vector<Index>(goals_.size())};
    std::iota(whole.goals.begin(), whole.goals.end(), 0);
    std::vector<Task> tasks = split(whole);
    if (simplifier_) std::ranges::for_each(tasks, [&](Task& task) { read_kernels(task); });
    while (!tasks.empty()) {
      Task task = std::move(tasks.back());
      tasks.pop_back();
      if (task.set.size() == goals_[task.goals[0]].size()) {
        solved_.insert(solved_.end(), task.kernels.begin(), task.kernels.end());
        continue;
      }
      std::vector<Task> smaller = split(task);
      if (smaller[0].set.size() < task.set.size()) {
        if (simplifier_) derive_kernels(task, smaller);
      } else if (task.goals.size() == 1) {
        return Hedge{as_set(task.set), as_set(goals_[task.goals[0]])};
      } else {  // fewer goals have fewer ancestors
        const auto middle = task.goals.begin() + std::ssize(task.goals) / 2;
        smaller = {{task.set, {task.goals.begin(), middle}, task.kernels},
                   {task.set, {middle, task.goals.end()}, task.kernels}};
      }
      std::ranges::move(smaller, std::back_inserter(tasks));
    }
    return std::nullopt;
  }

  // The effect is identifiable. Throws NoAnswer if the budget runs out.
  Estimand derive() {
    simplifier_.emplace(problem_.dag, estimand_.parts, budget_);
    find_hedge();
    Nodes summed;
    for (const Ordered& goal : goals_) summed.insert(summed.end(), goal.begin(), goal.end());
    summed = set_difference(as_set(std::move(summed)), problem_.outcomes);
    estimand_.root = simplifier_->marginal(summed, solved_);
    estimand_.arbitrary = set_difference(estimand_.parts[estimand_.root].free,
                                         set_union(problem_.exposures, problem_.outcomes));
    return std::move(estimand_);
  }

 private:
  // Q[set] is known, and Q of some of the districts of D in it is wanted.
  struct Task {
    Ordered set;
    std::vector<Index> goals;
    PartIds kernels;  // Q[set] is their product: each variable given those before it
  };

  std::vector<Task> split(const Task& task) {
    Nodes seeds;
    for (const Index goal : task.goals) {
      seeds.insert(seeds.end(), goals_[goal].begin(), goals_[goal].end());
    }
    std::vector<Task> tasks;
    for (Ordered& set : subgraphs_.districts(task.set, seeds)) tasks.push_back({std::move(set)});
    for (const Index goal : task.goals) {
      tasks[subgraphs_.district_of(goals_[goal][0])].goals.push_back(goal);
    }
    std::erase_if(tasks, [](const Task& part) { return part.goals.empty(); });
    return tasks;
  }

  // Given those before it, a variable depends only on its district among them, with its parents.
  void read_kernels(Task& task) {
    Ordered before;
    for (const Node v : task.set) {
      before.push_back(v);
      const std::vector<Ordered> districts = subgraphs_.districts(before, before);
      const Nodes blanket = subgraphs_.with_parents(districts[subgraphs_.district_of(v)]);
      task.kernels.push_back(estimand_.parts.probability({v}, set_difference(blanket, {v})));
    }
  }

  // Call it right after split(task).
  void derive_kernels(const Task& task, std::vector<Task>& smaller) {
    std::map<Node, Index> position;
    for (Index i = 0; i < task.set.size(); ++i) position[task.set[i]] = i;
    for (Task& part : smaller) {
      for (const Node v : part.set) part.kernels.push_back(kernel_of(task, position[v]));
    }
  }

  // Q[kept, up to v] / Q[kept, before v]
  PartId kernel_of(const Task& task, Index last) {
    Nodes dropped;
    for (Index i = 0; i < last; ++i) {
      if (!subgraphs_.kept(task.set[i])) dropped.push_back(task.set[i]);
    }
    dropped = as_set(std::move(dropped));
    budget_.require(last);
    const Parts& parts = estimand_.parts;
    const auto dropped_in = [&](Index i) {
      return set_intersection(parts[task.kernels[i]].free, dropped);
    };
    if (dropped_in(last).empty()) return task.kernels[last];
    // A dropped variable that nothing later depends on sums to 1.
    Nodes summed;
    PartIds factors;
    for (Index i = last + 1; i-- > 0;) {
      if (holds(dropped, task.set[i]) && !holds(summed, task.set[i])) continue;
      budget_.require(dropped.size());
      summed = set_union(summed, dropped_in(i));
      factors.push_back(task.kernels[i]);
    }
    return simplifier_->conditional(simplifier_->marginal(summed, factors), task.set[last]);
  }

  const Problem& problem_;
  Budget& budget_;
  Subgraphs subgraphs_;
  Ordered everything_;
  std::vector<Ordered> goals_;  // the districts of D
  Estimand estimand_;
  std::optional<Simplifier> simplifier_;
  PartIds solved_;
};

// As few observed variables as keep the effect identifiable.
Problem hide_the_needless(const Problem& problem, const Ordered& order, const Context& context) {
  const Nodes sides = set_union(problem.exposures, problem.outcomes);
  Ordered others = order;
  std::erase_if(others, [&](Node n) { return holds(sides, n); });
  const auto observing = [&](std::span<const std::size_t> chosen) {
    Problem fewer{problem.dag, flags_of(problem.dag, sides), problem.exposures, problem.outcomes};
    for (const std::size_t i : chosen) fewer.observed[others[i]] = 1;
    return fewer;
  };
  constexpr double kLeastSteps = 1e7;
  constexpr double kPasses = 200;
  Budget budget(kLeastSteps + kPasses * static_cast<double>(problem.dag.edges()), context);
  const Conflict needed = quick_xplain(others.size(), [&](std::span<const std::size_t> chosen) {
    budget.require(problem.dag.size());  // once it is spent, the rest stay observed
    const Problem fewer = observing(chosen);
    return Identifier(fewer, order, budget).find_hedge() ? Verdict::possible : Verdict::impossible;
  });
  context.throw_if_stopped();
  return observing(needed.members);
}

std::optional<Estimand> derive_within_limits(const Problem& problem, const Ordered& order,
                                             const Context& context) {
  constexpr double kLeastSteps = 2e7;
  constexpr double kPasses = 50;
  Budget budget(kLeastSteps + kPasses * static_cast<double>(problem.dag.edges()), context);
  try {
    Estimand estimand = Identifier(problem, order, budget).derive();
    if (estimand.parts[estimand.root].size <= limits::kEstimandNames) return estimand;
  } catch (const NoAnswer& failure) {
    if (failure.reason() != NoAnswer::Reason::too_large) throw;
  }
  return std::nullopt;
}

}  // namespace

Identification identify(const Problem& problem, const Context& context) {
  const Ordered order = order_ancestors(problem);
  Budget unlimited(kInfinity, context);
  Identification result{Identifier(problem, order, unlimited).find_hedge()};
  if (result.hedge) return result;

  // Fewer variables mostly make a shorter formula, but not always.
  constexpr std::size_t kFewVariables = 100;
  result.estimand =
      derive_within_limits(hide_the_needless(problem, order, context), order, context);
  if (order.size() > kFewVariables) return result;
  std::optional<Estimand> other = derive_within_limits(problem, order, context);
  const auto size = [](const std::optional<Estimand>& estimand) {
    return estimand ? estimand->parts[estimand->root].size : kInfinity;
  };
  if (size(other) < size(result.estimand)) result.estimand = std::move(other);
  return result;
}

}  // namespace sepset::causality
