#include "runtime/engines/exact/planner.hpp"

#include <algorithm>
#include <ranges>

#include "runtime/engines/exact/clique_tree.hpp"
#include "runtime/engines/exact/reduction/sparse_products.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/thread_start.hpp"

namespace sepset::exact {
namespace {

using Kind = Task::Kind;
using TreePointer = std::unique_ptr<CliqueTree>;

// In clique entries: what a tree has to cost before each remedy is tried.
constexpr double kTightenFrom = 1 << 26;
constexpr double kSplitFrom = 1 << 19;
constexpr double kBranchFrom = 1 << 22;
constexpr double kTighteningShare = 1.0 / 64;  // of the elimination, since it may find nothing
constexpr double kSplitShare = 0.5;  // several trees must beat one clearly: work() is rough
constexpr double kMostTighteningWork = 2e8;
constexpr double kMostBranchingWork = 2e9;
constexpr double kFewestBounds = 32;     // that a search must be able to afford
constexpr double kMostSplitEdges = 1e7;  // bounds the time and memory of planning all parts
constexpr std::size_t kFewestSharedJoints = 8;
constexpr double kSharedJointsRoom = 0.25;  // of the memory

// What planning holds, beyond the plans. Indices have 32 bits.
double planning_bytes(const FactorGraph& graph) {
  double places = 0;
  for (const FactorGroup& group : graph.groups) {
    places += static_cast<double>(group.count * (group.arity() + 1));
  }
  const double variables = graph.variable_count();
  return places + 4 * variables < 0x1p30 ? 32 * places + 128 * variables : kInfinity;
}

bool needs_every_part(const Task& task) {
  return task.kind == Kind::log_z || task.kind == Kind::map;
}

// Whether the tasks are sure to involve the block, short of following its factors.
bool involve(std::span<const Task> tasks, const VariableBlock& block) {
  const auto overlaps = [&](const VarRange& range) {
    return range.first < block.range.end() && block.range.first < range.end();
  };
  return std::ranges::any_of(tasks, [&](const Task& task) {
    return needs_every_part(task) || std::ranges::any_of(task.targets, overlaps);
  });
}

class Planner {
 public:
  Planner(ExactPlan& plan, const Context& context)
      : plan_(plan), context_(context), observed_(plan.graph.variable_count(), 0) {
    for (const VarId v : plan.observable) observed_[v] = 1;
  }

  void run() {
    Flags wanted = observed_;
    for (const Task& task : plan_.tasks) {
      if (task.kind != Kind::sample) wanted = also_flagging(std::move(wanted), task.targets);
    }
    const Timeline* const timeline =
        plan_.tasks.size() == 1 ? plan_.tasks[0].timeline.get() : nullptr;
    plan_.reduction =
        std::make_unique<Reduction>(plan_.graph, wanted, context_, timeline == nullptr);
    list_marginals();
    if (timeline != nullptr) {
      plan_filter(*timeline);
      return;
    }
    draft_trees();
    double entries = 0;
    for (const TreePointer& tree : plan_.trees) entries += tree->order_cost().entries;
    std::future<void> threads;
    if (entries >= kThreadedPlan && !plan_.method.brief) threads = start_threads(context_);
    constexpr double kHopeless = 1e14;  // unless the declared variables lose states
    if (entries > kTightenFrom && (entries <= kHopeless || !only_helpers_have_zeros(plan_.graph)) &&
        plan_.reduction->tighten(std::min(entries * kTighteningShare, kMostTighteningWork),
                                 context_)) {
      draft_trees();
    }
    finish_trees();
  }

 private:
  [[nodiscard]] const Reduction& reduction() const { return *plan_.reduction; }
  [[nodiscard]] const Network& network() const { return reduction().network(); }

  [[nodiscard]] TreePointer tree_for(const Flags& wanted) const {
    return std::make_unique<CliqueTree>(reduction(), find_relevant(network(), wanted), left_out_,
                                        plan_.observable);
  }

  void list_marginals() {
    marginal_.assign(network().variable_count(), 0);
    plan_.marginal_starts.resize(marginal_.size());
    for (const Task& task : plan_.tasks) {
      if (task.kind != Kind::marginals) continue;
      for_each_variable(task.targets, [&](VarId v) {
        if (std::exchange(marginal_[v], 1) != 0) return;
        plan_.wanted.push_back(v);
        plan_.marginal_starts[v] = plan_.marginal_entries;
        plan_.marginal_entries += network().cardinality[v];
      });
    }
  }

  // The targets; and the ancestors of those that are sampled, which may be drawn after the tree.
  [[nodiscard]] Flags needed_variables() const {
    Flags needed(network().variable_count(), 0);
    std::vector<VarId> drawn;
    for (const Task& task : plan_.tasks) {
      if (task.kind == Kind::sample)
        for_each_variable(task.targets, [&](VarId v) { drawn.push_back(v); });
    }
    while (!drawn.empty()) {
      const VarId v = drawn.back();
      drawn.pop_back();
      if (std::exchange(needed[v], 1) != 0 || network().conditional_of[v] == kNone) continue;
      for (const VarId u : network().scopes[network().conditional_of[v]]) drawn.push_back(u);
    }
    for (const Task& task : plan_.tasks) needed = also_flagging(std::move(needed), task.targets);
    return needed;
  }

  void draft_trees() {
    plan_.trees.clear();
    left_out_ = std::ranges::any_of(plan_.tasks, needs_every_part)
                    ? Flags(network().variable_count(), 0)
                    : find_unrelated(reduction(), needed_variables());
    std::vector<std::size_t> sums;
    const bool marginals = std::ranges::count(plan_.tasks, Kind::marginals, &Task::kind) > 0;
    for (std::size_t t = 0; t < plan_.tasks.size(); ++t) {
      const Kind kind = plan_.tasks[t].kind;
      if (kind == Kind::log_z || kind == Kind::sample) sums.push_back(t);
    }
    if (marginals || !sums.empty()) draft_sums(std::move(sums));
    for (std::size_t t = 0; t < plan_.tasks.size(); ++t) {
      if (plan_.tasks[t].kind == Kind::map) draft_map(t);
    }
    std::vector<std::size_t> joints;
    for (std::size_t t = 0; t < plan_.tasks.size(); ++t) {
      if (plan_.tasks[t].kind == Kind::joint) joints.push_back(t);
    }
    draft_joints(joints);
  }

  // A tree that gives the marginals that are still `open` of all the variables that it keeps.
  TreePointer marginals_tree(const Flags& wanted, Flags& open) const {
    TreePointer tree = tree_for(wanted);
    for (const VarId v : plan_.wanted) {
      if (tree->relevance.kept[v] == 0 || std::exchange(open[v], 0) == 0) continue;
      if (tree->problem.has(v)) tree->problem.add_query({&v, 1});
    }
    tree->start_search(context_);
    return tree;
  }

  void draft_sums(std::vector<std::size_t> tasks) {
    Flags wanted = observed_;
    for (const VarId v : plan_.wanted) wanted[v] = 1;
    Flags open = marginal_;
    TreePointer whole = marginals_tree(wanted, open);
    if (whole->order_cost().entries < kSplitFrom || !split_marginals(*whole)) {
      plan_.trees.clear();
      plan_.trees.push_back(std::move(whole));
    }
    plan_.trees.front()->draws = std::ranges::count(plan_.tasks, Kind::sample, &Task::kind) > 0;
    plan_.trees.front()->tasks = std::move(tasks);
  }

  // In a Bayesian network a marginal needs only the ancestors of its variable and of the evidence.
  // One tree for all marginals marries parents that no single one of them needs, so a tree for each
  // childless variable may be far cheaper. Returns whether those trees are.
  bool split_marginals(const CliqueTree& whole) {
    const Relevance core = find_relevant(network(), observed_);
    const auto marries = [&](VarId v) {
      return reduction().scope(network().conditional_of[v]).size() > 2;
    };
    Flags open = marginal_;
    double budget = whole.work() * kSplitShare;
    double edges = 0;
    const auto add_tree = [&](VarId sink) {
      Flags wanted = observed_;
      if (sink != kNone) wanted[sink] = 1;
      // Variables that marry nobody come along wherever their parent is.
      wanted = find_relevant(network(), wanted).kept;
      for (const VarId v : std::views::reverse(core.barren)) {
        if (whole.relevance.kept[v] == 0 || marries(v)) continue;
        const std::span<const VarId> scope = network().scopes[network().conditional_of[v]];
        if (std::ranges::all_of(scope.first(scope.size() - 1),
                                [&](VarId u) { return wanted[u] != 0; })) {
          wanted[v] = 1;
        }
      }
      const CliqueTree& tree = *plan_.trees.emplace_back(marginals_tree(wanted, open));
      budget -= tree.work();
      edges += tree.problem.graph.edges.size() + network().variable_count() / 16.0;
      return tree.order_cost().entries < most_entries(context_) && budget > 0 &&
             edges < kMostSplitEdges;
    };

    // A sink marries, and has no descendant that does.
    std::vector<VarId> sinks;
    Flags above_sink(open.size(), 0);
    for (const VarId v : core.barren) {
      if (whole.relevance.kept[v] == 0 || (above_sink[v] == 0 && !marries(v))) continue;
      if (above_sink[v] == 0) sinks.push_back(v);
      for (const VarId u : network().scopes[network().conditional_of[v]]) above_sink[u] = 1;
    }
    if (sinks.size() < 2 || !add_tree(kNone)) return false;
    if (plan_.trees.front()->work() * static_cast<double>(sinks.size()) > budget) return false;
    if (!std::ranges::all_of(sinks, add_tree)) return false;
    return std::ranges::all_of(core.barren, [&](VarId v) { return open[v] == 0 || add_tree(v); });
  }

  void plan_filter(const Timeline& timeline) {
    // No zero has left a domain, so any part that has one may be impossible.
    Flags needed = marginal_;
    for_each_with_zeros(network(), [&](Index f) {
      for (const VarId v : reduction().scope(f)) needed[v] = 1;
    });
    left_out_ = find_unrelated(reduction(), needed);
    CliqueTree& tree = *plan_.trees.emplace_back(tree_for(marginal_));
    tree.start_search(context_);
    const PlanOptions options{.join_buckets = plan_.method.junction_tree, .small_hubs = true};
    ExactCost cost = tree.finish(options, plan_.method.brief, timeline, marginal_, context_);
    cost.bytes += plan_.cost.bytes;
    cost.fits =
        cost.fits && plan_.in_use + cost.bytes <= static_cast<double>(context_.memory_bytes);
    plan_.cost = cost;
  }

  // A query for each task that has a target in the problem, in order.
  [[nodiscard]] TreePointer joints_tree(std::span<const std::size_t> tasks) const {
    Flags wanted = observed_;
    for (const std::size_t t : tasks)
      wanted = also_flagging(std::move(wanted), plan_.tasks[t].targets);
    TreePointer tree = tree_for(wanted);
    for (const std::size_t t : tasks) {
      std::vector<VarId> scope;
      for_each_variable(plan_.tasks[t].targets, [&](VarId v) {
        if (tree->problem.has(v)) scope.push_back(v);
      });
      if (!scope.empty()) tree->problem.add_query(scope);
    }
    tree->start_search(context_);
    tree->tasks.assign(tasks.begin(), tasks.end());
    return tree;
  }

  // Each joint ties its targets together, so many in one tree may widen it.
  void draft_joints(std::span<const std::size_t> tasks) {
    if (tasks.size() < kFewestSharedJoints) {
      for (const std::size_t& t : tasks) plan_.trees.push_back(joints_tree({&t, 1}));
      return;
    }
    const std::size_t half = tasks.size() / 2;
    {
      const TreePointer typical = joints_tree(tasks.subspan(half, 1));
      TreePointer shared = joints_tree(tasks);
      const double room =
          std::max(2 * typical->order_cost().entries, kSharedJointsRoom * memory_entries(context_));
      if (shared->order_cost().complete && shared->order_cost().entries <= room &&
          shared->work() <= kSplitShare * typical->work() * static_cast<double>(tasks.size())) {
        plan_.trees.push_back(std::move(shared));
        return;
      }
    }
    draft_joints(tasks.first(half));
    draft_joints(tasks.subspan(half));
  }

  void draft_map(std::size_t t) {
    const Task& task = plan_.tasks[t];
    Relevance relevance = find_relevant(network(), also_flagging(observed_, task.targets));
    Flags targets = also_flagging(Flags(network().variable_count(), 0), task.targets);
    const Flags maximized = find_maximized(reduction(), relevance, std::move(targets));
    bool sums = false;
    for (VarId v = 0; v < maximized.size() && !sums; ++v) {
      sums = maximized[v] == 0 && relevance.kept[v] != 0 && reduction().domains().size(v) > 1;
    }
    if (!sums && !plan_.trees.empty()) {
      CliqueTree& first = *plan_.trees.front();
      if (!first.sums_in_map && first.relevance.kept == relevance.kept) {
        first.tasks.push_back(t);
        return;
      }
    }

    const auto make_tree = [&](bool constrained) {
      auto tree = std::make_unique<CliqueTree>(reduction(), relevance, left_out_, plan_.observable);
      Problem& problem = tree->problem;
      for (Index i = 0; sums && i < problem.graph.size(); ++i) {
        problem.maximized[i] = maximized[problem.variables[i]];
        if (constrained && problem.maximized[i] != 0) problem.graph.stage[i] = Stage::second;
      }
      for_each_variable(task.targets, [&](VarId v) {
        if (!constrained && problem.has(v)) problem.add_indicator(v);
      });
      tree->sums_in_map = sums;
      tree->tasks = {t};
      tree->start_search(context_);
      return tree;
    };
    TreePointer tree = make_tree(true);
    if (sums && plan_.method.may_branch && !task.ranks() &&
        tree->order_cost().entries > kBranchFrom) {
      TreePointer relaxed = make_tree(false);
      relaxed->branching_work = std::min(tree->order_cost().entries, kMostBranchingWork);
      if (kFewestBounds * relaxed->order_cost().entries < tree->order_cost().entries)
        tree = std::move(relaxed);
    }
    plan_.trees.push_back(std::move(tree));
  }

  // Trees run one after another, so of their messages only the largest set counts.
  void finish_trees() {
    ExactCost& total = plan_.cost;
    double passing = 0;
    for (const TreePointer& tree : plan_.trees) {
      const auto reads_messages = [&](std::size_t t) { return plan_.tasks[t].kind != Kind::log_z; };
      const bool keep =
          tree->problem.queries() > 0 || std::ranges::any_of(tree->tasks, reads_messages);
      const ExactCost cost =
          tree->finish({plan_.method.junction_tree, keep}, plan_.method.brief, context_);
      const auto messages =
          static_cast<double>(tree->plan.run_entries + tree->plan.scratch_entries);
      const double more = std::max(0.0, messages - passing);
      passing += more;
      total.width = std::max(total.width, cost.width);
      total.entries += cost.entries;
      total.searches = total.searches || tree->branching_work > 0;
      total.bytes += cost.bytes + (more - messages) * sizeof(double);
      total.at_least = cost.at_least;
      total.fits =
          cost.fits && plan_.in_use + total.bytes <= static_cast<double>(context_.memory_bytes);
      if (total.fits) continue;
      total.at_least = total.at_least || tree != plan_.trees.back();
      return;
    }
  }

  ExactPlan& plan_;
  const Context& context_;
  Flags observed_;
  Flags marginal_;
  Flags left_out_;
};

}  // namespace

double answer_bytes(const FactorGraph& graph, std::span<const Task> tasks) {
  double bytes = 0;
  for (const Task& task : tasks) {
    double sum = 0;
    double product = 1;
    for (const VarRange& range : task.targets) {
      for (VarId v = range.first; v < range.end();) {
        const VariableBlock& block = graph.block_of(v);
        const VarId count = std::min(range.end(), block.range.end()) - v;
        sum += static_cast<double>(count) * block.cardinality;
        if (task.kind == Kind::joint) product *= std::pow(block.cardinality, count);
        v += count;
      }
    }
    const auto states = static_cast<double>(count_variables(task.targets) * sizeof(State));
    if (task.kind == Kind::marginals) bytes += 2 * sum * sizeof(double);
    if (task.kind == Kind::joint) bytes += product * sizeof(double);
    constexpr double kBytesPerRank = 200;  // for the states that wait their turn
    if (task.kind == Kind::map)
      bytes += task.ranks() ? (states + kBytesPerRank) * static_cast<double>(task.count) : states;
    if (task.kind == Kind::sample) bytes += states * static_cast<double>(task.count);
  }
  return bytes;
}

ExactPlan plan_exactly(const FactorGraph& source, std::span<const Task> tasks,
                       std::span<const VarId> observable, Method method, const Context& context) {
  // A timeline has a step for each factor as it is.
  const bool filters = tasks.size() == 1 && tasks[0].timeline;
  const auto merged = filters ? nullptr : with_sparse_products(source, context);
  const FactorGraph& graph = merged ? *merged : source;
  ExactPlan plan{graph, tasks, observable, method, memory_in_use(), merged};
  plan.cost.bytes = planning_bytes(graph) + answer_bytes(graph, tasks);
  for (const VariableBlock& block : graph.blocks) {
    if (!has_subgrid(block) || !involve(tasks, block)) continue;
    if (const std::optional<ExactCost> cost = find_hopeless_subgrid(graph, block, context)) {
      plan.cost = *cost;
      return plan;
    }
  }
  if (plan.cost.bytes > memory_left(context)) {
    plan.cost.at_least = true;
    plan.cost.fits = false;
  } else {
    Planner(plan, context).run();
  }
  return plan;
}

}  // namespace sepset::exact
