#include "runtime/dispatch/plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "runtime/dispatch/engines.hpp"
#include "runtime/dispatch/feasibility.hpp"
#include "runtime/dispatch/huge_terms.hpp"
#include "runtime/dispatch/optimizers.hpp"
#include "runtime/dispatch/repetitions.hpp"
#include "runtime/dispatch/rivals.hpp"
#include "runtime/dispatch/sums.hpp"
#include "runtime/engines/graph_cuts/graph_cut.hpp"
#include "runtime/graph/prune.hpp"
#include "runtime/recognition/lattice.hpp"
#include "runtime/support/overloaded.hpp"
#include "runtime/support/units.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

using Kind = Task::Kind;
using Method = Plan::Method;

bool suits_cut(const Piece& piece, const Context& context) {
  return piece.task.kind == Kind::map && !piece.targets.empty() &&
         count_to_sum_out(piece.graph(), piece.task.targets) == 0 &&
         suits_graph_cut(piece.graph(), context);
}

// No value if it is too large.
std::optional<Method> plan_elimination(const FactorGraph& graph, const Task& task, ExactCost& cost,
                                       const Context& context) {
  try {
    Elimination elimination(graph, {&task, 1}, context);
    cost = elimination.cost();
    if (cost.fits) return elimination;
  } catch (const NoAnswer& error) {
    if (error.reason() != NoAnswer::Reason::too_large) throw;
    cost = {.at_least = true, .fits = false};
  }
  return std::nullopt;
}

Method plan_approximation(const Task& task, double effort) {
  if (task.kind == Kind::map) return Plan::Minimization{effort};
  return Plan::Approximation{task.kind, effort};
}

Solution run_elimination(const Elimination& planned, const FactorGraph& graph, const Task& task,
                         const Context& context) {
  std::optional<Solution> found = search_briefly(graph, task, planned.cost(), context);
  if (found && found->summary.exact) return std::move(*found);
  try {
    return std::move(planned.solve(context).front());
  } catch (const NoAnswer& error) {
    if (!found || error.reason() != NoAnswer::Reason::stopped) throw;
    found->summary.stopped = true;
    return std::move(*found);
  }
}

NoAnswer none_found() {
  return {NoAnswer::Reason::none_found,
          "none found: the search met no state of positive weight, and did not prove that the "
          "evidence is impossible; exact inference is past the limits, so raise " +
              std::string(vocabulary().memory) + ", or turn `require` into a finite `energy`"};
}

NoAnswer too_wide_to_filter(const ExactCost& cost) {
  const std::string need =
      cost.width == 0 ? ""
                      : fmt::format(" ({}{} table entries)", cost.at_least ? "at least " : "",
                                    format_count(cost.entries));
  return {NoAnswer::Reason::too_large,
          fmt::format("exact filtering is past the limits{}; use bp or gibbs, which approximate by "
                      "a run for each step, or raise {}",
                      need, vocabulary().memory)};
}

// None if an elimination is too large after all, or its search is stopped: the optimizers then give
// what they have.
std::vector<Solution> run_method(Method method, const FactorGraph& graph, const Task& task,
                                 const Context& context) {
  const Overloaded run{
      // Moved out, so that its memory is free for what follows.
      [&](Elimination& planned) {
        return run_elimination(Elimination(std::move(planned)), graph, task, context);
      },
      [&](const Engine& rival) { return run_engine(rival, graph, task, context); },
      [&](Plan::Minimization mix) {
        return task.ranks() ? rank_by_partitioning(graph, task, AutoOptions{mix.effort}, context)
                            : optimize(graph, task, mix.effort, context);
      },
      [&](Plan::Approximation sums) {
        Task asked = task;
        asked.kind = sums.kind;
        Solution solution = approximate_sums(graph, asked, sums.effort, context);
        if (task.kind != Kind::map) return solution;
        solution.energy = -solution.log_z;
        solution.lower_bound = solution.summary.standard_error = std::nullopt;
        return solution;
      }};
  std::vector<Solution> solutions;
  try {
    solutions.push_back(std::visit(run, method));
  } catch (const SearchStopped&) {
    return {};
  } catch (const NoAnswer& error) {
    if (error.reason() == NoAnswer::Reason::none_found) throw none_found();
    if (error.reason() != NoAnswer::Reason::too_large ||
        !std::holds_alternative<Elimination>(method))
      throw;
  }
  return mark_rounded(std::move(solutions), graph, {&task, 1}, context);
}

// What run_method is sure of beforehand: the engine that it starts with, and whether it is exact.
Summary describe_method(const Method& method, const FactorGraph& graph, const Task& task,
                        const Context& context) {
  const Overloaded describe{
      [](const Elimination& planned) {
        return Summary{JtOptions::kName, !planned.cost().searches};
      },
      [](const Engine& rival) { return Summary{about(rival).name, true}; },
      [&](Plan::Minimization mix) {
        return Summary{choose_minimizer(prune_barren(graph, task.targets), mix.effort, context)};
      },
      [&](Plan::Approximation sums) {
        Task asked = task;
        asked.kind = sums.kind;
        const std::string_view engine = choose_for_sums(graph, asked, sums.effort, context);
        return Summary{.engine = engine,
                       .sampled = find_engine(engine)->family == EngineInfo::Family::sampler};
      }};
  return std::visit(describe, method);
}

}  // namespace

Plan::Plan(const FactorGraph& graph, std::span<const Task> tasks, const Context& context,
           const AutoOptions& options)
    : graph_(graph), tasks_(tasks), context_(context), effort_(options.effort) {
  if (tasks.size() > 1 && !beats_shared_tree(graph, tasks, context)) {
    cost_ = std::get<Elimination>(whole_.emplace(Elimination(graph, tasks, context))).cost();
  } else if (const std::optional<Engine> rival =
                 cheaper_than_elimination(graph, tasks[0], context)) {
    whole_ = *rival;
  } else {
    whole_ = plan_elimination(graph, tasks[0], cost_.emplace(), context);
    if (!whole_) do_without_elimination();
  }
}

void Plan::do_without_elimination() {
  whole_.reset();
  const Task& task = tasks_[0];
  if (task.timeline) refusal_ = too_wide_to_filter(cost_.value_or(ExactCost{}));
  if (task.ranks()) refusal_ = refusal_to_partition(graph_, task);
  if (refusal_) return;
  if (!context_.should_stop() && !task.ranks())
    parts_ = Parts::of(graph_, tasks_[0], cost_.value_or(ExactCost{}));
  if (!parts_) whole_ = plan_approximation(tasks_[0], effort_);
}

void Plan::for_each_piece(FunctionRef<bool(const Piece&, Method&&)> take) const {
  // In the order in which the piece alone would be tried.
  const auto exactly = [&](const Piece& piece, bool may_eliminate) {
    if (const auto rival = cheaper_than_elimination(piece.graph(), piece.task, context_))
      return take(piece, *rival);
    if (may_eliminate) {
      ExactCost cost;
      std::optional<Method> method = plan_elimination(piece.graph(), piece.task, cost, context_);
      if (method && take(piece, std::move(*method))) return true;
    }
    return suits_cut(piece, context_) && take(piece, Engine(GraphCutOptions{}));
  };
  // A part without a target of the map only adds -log Z to its energy.
  const auto otherwise = [&](const Piece& piece) {
    const Task& task = piece.targets.empty() ? Task{.kind = Kind::log_z} : piece.task;
    take(piece, plan_approximation(task, effort_ * piece.share));
  };
  parts_->assign(exactly, otherwise, context_);
}

std::vector<Solution> Plan::run() && {
  if (tasks_.size() > 1 && !cost_) {
    std::vector<Solution> solutions;
    for (const Task& task : tasks_)
      solutions.push_back(run_engine(std::get<Engine>(*whole_), graph_, task, context_));
    return solutions;
  }
  if (tasks_.size() > 1) {
    std::vector<Solution> solutions =
        std::get<Elimination>(*std::exchange(whole_, std::nullopt)).solve(context_);
    return mark_rounded(std::move(solutions), graph_, tasks_, context_);
  }
  for (; whole_; do_without_elimination()) {
    std::vector<Solution> solutions = run_method(std::move(*whole_), graph_, tasks_[0], context_);
    if (!solutions.empty()) return solutions;
  }
  if (refusal_) throw NoAnswer(*refusal_);
  const Verdict others = decide_feasibility(parts_->unneeded(), kInfinity, context_);
  if (others == Verdict::impossible) throw NoAnswer::impossible();
  if (others == Verdict::unknown) throw none_found();

  std::vector<PieceSolution> solved;
  for_each_piece([&](const Piece& piece, Method&& method) {
    std::vector<Solution> one = run_method(std::move(method), piece.graph(), piece.task, context_);
    if (!one.empty()) solved.push_back({piece.targets, std::move(one.front())});
    return !one.empty();
  });
  std::vector<Solution> solutions;
  solutions.push_back(parts_->combine(solved));
  return solutions;
}

PlanSummary Plan::describe() && {
  using Reason = PlanSummary::Reason;
  context_.throw_if_stopped();
  PlanSummary plan{.reason = Reason::too_large,
                   .cost = cost_ ? *cost_ : price_exact(graph_, tasks_, context_)};
  if (refusal_) {
    plan.engine = JtOptions::kName;
    plan.refusal = refusal_->what();
    return plan;
  }
  Summary summary{.engine = JtOptions::kName, .exact = true};
  FactorGraph engines_graph;
  if (whole_) {
    summary = describe_method(*std::exchange(whole_, std::nullopt), graph_, tasks_[0], context_);
    engines_graph = prune_barren(graph_, tasks_[0].targets);
    if (plan.cost.fits)
      plan.reason = plan.cost.searches ? Reason::search_fits : Reason::elimination_fits;
    if (!cost_) plan.reason = Reason::rival_is_cheaper;
  } else {
    plan.parts = parts_->needed();
    for_each_piece([&](const Piece& piece, const Method& method) {
      const Summary own = describe_method(method, piece.graph(), piece.task, context_);
      if (takes_name(summary, own) || own.sampled) engines_graph = piece.graph();
      summary = combine_summaries(summary, own);
      if (own.exact) plan.exact_parts += piece.parts;
      return true;
    });
    if (plan.exact_parts > 0) plan.reason = Reason::some_parts_fit;
  }
  plan.engine = summary.engine;
  plan.structure = describe_structure(engines_graph, context_);
  return plan;
}

std::vector<Solution> solve_auto(const FactorGraph& graph, std::span<const Task> tasks,
                                 const AutoOptions& options, const Context& context) {
  return tasks.empty() ? std::vector<Solution>() : Plan(graph, tasks, context, options).run();
}

bool may_share_tree(const Engine& engine) {
  return std::holds_alternative<AutoOptions>(engine) || std::holds_alternative<JtOptions>(engine);
}

std::optional<ExactCost> price_shared_tree(const FactorGraph& graph, const Task& task,
                                           const Context& context) {
  // Whether huge terms round an answer depends on its row.
  if (has_huge_terms(graph) || beats_shared_tree(graph, {&task, 1}, context)) return std::nullopt;
  const ExactCost cost = price_exact(graph, {&task, 1}, context);
  return cost.fits ? std::optional(cost) : std::nullopt;
}

}  // namespace sepset
