#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "runtime/engines/exact/barren_draws.hpp"
#include "runtime/engines/exact/clique_tree.hpp"
#include "runtime/engines/exact/planner.hpp"
#include "runtime/engines/exact/tree/calibration.hpp"
#include "runtime/engines/exact/tree/ranking.hpp"
#include "runtime/options.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/parallel.hpp"
#include "runtime/support/units.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset::exact {
namespace {

using Kind = Task::Kind;

// Names an engine that can approximate all of the tasks.
std::string_view approximator(std::span<const Task> tasks) {
  if (tasks.size() == 1 && tasks[0].timeline)
    return "bp or gibbs, which approximate by a run for each step";
  const auto suits_bp = [](const Task& task) {
    return task.kind == Kind::marginals || task.kind == Kind::log_z;
  };
  return std::ranges::all_of(tasks, suits_bp) ? "auto or bp for an approximate answer"
                                              : "auto, which may approximate";
}

NoAnswer refusal(const ExactPlan& plan, const Context& context) {
  const ExactCost& cost = plan.cost;
  const std::string width = cost.width == 0 ? ""
                                            : fmt::format(" (tree width {}{})", cost.width,
                                                          cost.at_least ? " or more" : "");
  const auto limit = static_cast<double>(context.memory_bytes);
  const std::string held =
      cost.bytes > limit ? "" : fmt::format(" on top of the {} in use", format_bytes(plan.in_use));
  const std::string need =
      plan.in_use + cost.bytes > limit
          ? fmt::format("{}{}{}, past the memory limit of", format_bytes(cost.bytes), width, held)
          : fmt::format("{} table entries{}, past what is allowed with a memory limit of",
                        format_count(cost.entries), width);
  return {NoAnswer::Reason::too_large,
          fmt::format("exact inference needs {}{} {}; use {}, or raise {}",
                      cost.at_least ? "at least " : "", need, format_bytes(limit),
                      approximator(plan.tasks), vocabulary().memory)};
}

class Answers {
 public:
  Answers(const ExactPlan& plan, std::span<const State> row, const Context& context)
      : plan_(plan),
        network_(plan.reduction->network()),
        domains_(plan.reduction->domains()),
        row_(row),
        context_(context),
        marginals_(plan.marginal_entries, 0.0),
        solutions_(plan.tasks.size()) {}

  std::vector<Solution> finish() {
    for (std::size_t c = 0; c < row_.size(); ++c) {
      const VarId v = plan_.observable[c];
      if (row_[c] != kFree && domains_.position(v, row_[c]) == domains_.size(v)) {
        throw NoAnswer::impossible();
      }
    }
    for (Solution& solution : solutions_) {
      solution.summary = {
          .engine = plan_.method.junction_tree ? JtOptions::kName : VeOptions::kName,
          .exact = true,
          .clique_entries = plan_.cost.entries};
    }
    for (const std::unique_ptr<CliqueTree>& tree : plan_.trees) run(*tree);
    for (const VarId v : plan_.wanted) {
      if (domains_.size(v) == 1) marginals_[plan_.marginal_starts[v] + domains_[v][0]] = 1;
    }
    for (std::size_t t = 0; t < solutions_.size(); ++t) {
      if (plan_.tasks[t].kind == Kind::marginals) copy_marginals(t);
    }
    return std::move(solutions_);
  }

 private:
  static double possible(double log_weight) {
    if (log_weight == -kInfinity) throw NoAnswer::impossible();
    return log_weight;
  }

  void run(const CliqueTree& tree) {
    if (tree.tour) {
      run_filter(tree.plan, tree.potentials, *tree.tour, context_,
                 [&](Index v, const double* p) { set_marginal(tree.problem.variables[v], p); });
      return;
    }
    Calibration calibration(tree.problem, tree.plan, tree.potentials, context_);
    for (Index i = 0; i < tree.columns.size(); ++i) {
      const State state = row_[tree.columns[i]];
      if (state == kFree) continue;
      calibration.observe(i, domains_.position(plan_.observable[tree.columns[i]], state));
    }
    std::size_t maps = 0;
    for (const std::size_t t : tree.tasks) {
      if (plan_.tasks[t].kind != Kind::map) continue;
      answer_map(tree, calibration, t);
      ++maps;
    }
    if (maps > 0 && maps == tree.tasks.size() && tree.problem.queries() == 0) return;

    const double log_z = possible(calibration.collect());
    std::vector<std::size_t> joints;
    for (const std::size_t t : tree.tasks) {
      if (plan_.tasks[t].kind == Kind::log_z) solutions_[t].log_z = log_z;
      if (plan_.tasks[t].kind == Kind::sample) answer_samples(tree, calibration, t);
      if (plan_.tasks[t].kind == Kind::joint) joints.push_back(t);
    }
    if (tree.problem.queries() > 0) calibration.distribute();
    if (joints.empty()) read_marginals(tree, calibration);
    Index next_query = 0;
    for (const std::size_t t : joints) answer_joint(tree, calibration, t, next_query);
  }

  void read_marginals(const CliqueTree& tree, const Calibration& calibration) {
    for (Index p = 0; p < tree.problem.queries(); ++p) {
      set_marginal(tree.problem.variables[tree.problem.queried(p)], calibration.query(p));
    }
  }

  void set_marginal(VarId v, const double* weights) {
    const std::span<const State> states = domains_[v];
    const double total = std::accumulate(weights, weights + states.size(), 0.0);
    double* const marginal = &marginals_[plan_.marginal_starts[v]];
    for (std::size_t i = 0; i < states.size(); ++i) marginal[states[i]] = weights[i] / total;
  }

  void copy_marginals(std::size_t t) {
    const VarRanges& targets = plan_.tasks[t].targets;
    std::size_t size = 0;
    for_each_variable(targets, [&](VarId v) { size += network_.cardinality[v]; });
    solutions_[t].probabilities.resize(size);
    double* next = solutions_[t].probabilities.data();
    for_each_variable(targets, [&](VarId v) {
      next = std::copy_n(&marginals_[plan_.marginal_starts[v]], network_.cardinality[v], next);
    });
  }

  void answer_joint(const CliqueTree& tree, const Calibration& calibration, std::size_t t,
                    Index& next_query) {
    const VarRanges& targets = plan_.tasks[t].targets;
    std::size_t stride = 1;
    for_each_variable(targets, [&](VarId v) { stride *= network_.cardinality[v]; });
    Buffer<double>& joint = solutions_[t].probabilities;
    joint.assign(stride, 0.0);
    std::size_t at = 0;
    std::vector<TableView::Axis> axes;
    for_each_variable(targets, [&](VarId v) {
      stride /= network_.cardinality[v];
      at += domains_[v][0] * stride;
      if (tree.problem.has(v)) axes.push_back({v, domains_.size(v), domains_[v].data(), stride});
    });
    if (axes.empty()) {
      joint[at] = 1;
      return;
    }
    const auto speed = [&](const TableView::Axis& axis) {
      return tree.plan.speed[tree.problem.local[axis.variable]];
    };
    std::ranges::sort(axes, std::greater(), speed);
    std::vector<State> digits(axes.size(), 0);
    const double* weight = calibration.query(next_query++);
    for (std::size_t a = 0; a < axes.size();) {
      joint[at] = *weight++;
      for (a = 0; a < axes.size(); ++a) {
        at -= axes[a].offset(digits[a]);
        digits[a] = (digits[a] + 1) % axes[a].size;
        at += axes[a].offset(digits[a]);
        if (digits[a] != 0) break;
      }
    }
    const double total = std::accumulate(joint.begin(), joint.end(), 0.0);
    for (double& p : joint) p /= total;
  }

  // A state for every variable; those that the problem leaves out take the first that they may.
  [[nodiscard]] std::vector<State> first_states() const {
    std::vector<State> states(network_.variable_count());
    for (VarId v = 0; v < states.size(); ++v) states[v] = domains_[v][0];
    return states;
  }

  void set_states(const Problem& problem, std::span<const State> positions,
                  std::span<State> states) const {
    for (Index i = 0; i < positions.size(); ++i) {
      states[problem.variables[i]] = domains_[problem.variables[i]][positions[i]];
    }
  }

  void answer_samples(const CliqueTree& tree, const Calibration& calibration, std::size_t t) {
    const Task& task = plan_.tasks[t];
    // Only the barren variables that lead to a target are drawn.
    const Flags wanted = also_flagging(tree.relevance.kept, task.targets);
    const Flags needed = find_relevant(network_, wanted).kept;
    std::vector<VarId> barren = tree.relevance.barren;
    std::erase_if(barren, [&](VarId v) { return needed[v] == 0; });
    const BarrenDraws ancestral(network_, barren);

    const std::size_t width = count_variables(task.targets);
    solutions_[t].states.resize(task.count * width);
    const std::size_t drawn = tree.problem.variables.size() + barren.size();
    const std::size_t grain =
        1 + network_.variable_count() / 64 / (1 + drawn) + 16384 / (1 + drawn);
    parallel_for(context_, task.count, grain, [&](std::size_t begin, std::size_t end) {
      context_.throw_if_stopped();
      std::vector<State> positions(tree.problem.graph.size());
      std::vector<State> states = first_states();
      for (std::size_t s = begin; s < end; ++s) {
        const Random random = Random(context_.seed).keyed(task.stream).keyed(s);
        calibration.draw(random.keyed(0), positions);
        set_states(tree.problem, positions, states);
        ancestral.draw(random.keyed(1), states);
        State* next = solutions_[t].states.data() + s * width;
        for_each_variable(task.targets, [&](VarId v) { *next++ = states[v]; });
      }
    });
  }

  void answer_map(const CliqueTree& tree, Calibration& calibration, std::size_t t) {
    const Task& task = plan_.tasks[t];
    Solution& solution = solutions_[t];
    std::vector<State> positions(tree.problem.graph.size(), 0);
    if (tree.branching_work == 0) {
      solution.energy = 0 - possible(calibration.collect(!tree.sums_in_map));
      calibration.decode(positions);
    } else if (const std::optional<double> best = branch_and_bound(tree, calibration, positions)) {
      solution.energy = 0 - possible(*best);
    } else {
      const Method method{plan_.method.junction_tree, false};
      solution = answer(plan_exactly(plan_.graph, {&task, 1}, plan_.observable, method, context_),
                        row_, context_)
                     .front();
      return;
    }
    std::vector<State> states = first_states();
    set_states(tree.problem, positions, states);
    if (tree.sums_in_map) {
      solution.summary.engine = VeOptions::kName;
    } else if (tree.relevance.barren.empty()) {
      solution.energy = energy_of(plan_.graph, states);
    }
    solution.states.reserve(task.count * count_variables(task.targets));
    const auto add_row = [&] {
      for_each_variable(task.targets, [&](VarId v) { solution.states.push_back(states[v]); });
    };
    if (!task.ranks()) {
      add_row();
      return;
    }
    rank_states(calibration, task.count, positions, context_, [&](double regret) {
      set_states(tree.problem, positions, states);
      add_row();
      solution.energies.push_back(solution.energy + regret);
    });
  }

  const ExactPlan& plan_;
  const Network& network_;
  const Domains& domains_;
  std::span<const State> row_;
  const Context& context_;
  Buffer<double> marginals_;
  std::vector<Solution> solutions_;
};

}  // namespace

std::vector<Solution> answer(const ExactPlan& plan, std::span<const State> row,
                             const Context& context) {
  if (!plan.cost.fits) throw refusal(plan, context);
  return Answers(plan, row, context).finish();
}

}  // namespace sepset::exact
