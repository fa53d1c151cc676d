#include "runtime/dispatch/local_sums.hpp"

#include <algorithm>

#include "runtime/dispatch/easy_marginals.hpp"
#include "runtime/dispatch/engines.hpp"
#include "runtime/dispatch/whole_tables.hpp"
#include "runtime/elimination/join_graph/log_model.hpp"
#include "runtime/engines/exact/exact.hpp"
#include "runtime/fixed_point.hpp"
#include "runtime/graph/subgraph.hpp"
#include "runtime/reduced_graph/listed_tables.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset {
namespace {

using Kind = Task::Kind;

// Whether a joint is the marginal of one declared variable, or of an event on one. BP would take
// the variables of a wider event to be independent.
bool is_one_marginal(const FactorGraph& graph, const Task& task) {
  if (task.kind != Kind::joint || count_variables(task.targets) != 1) return false;
  VarId target = 0;
  for_each_variable(task.targets, [&](VarId v) { target = v; });
  const auto declared = [&](VarId v) {
    return graph.block_of(v).role == VariableBlock::Role::declared;
  };
  if (declared(target)) return true;
  std::size_t parents = 0;
  bool plain = true;
  for (const FactorGroup& group : graph.groups) {
    for_each_scope(group.scope, group.count, [&](std::size_t, std::span<const VarId> scope) {
      if (std::find(scope.begin(), scope.end(), target) == scope.end()) return;
      for (const VarId v : scope) {
        if (v == target || graph.clamp_of(v) != kFree) continue;
        plain = plain && declared(v) && ++parents == 1;
      }
    });
  }
  return plain;
}

Solution run_in_turn(std::span<const Engine> engines, const FactorGraph& graph, const Task& task,
                     const Context& context) {
  Solution best = run_engine(engines.front(), graph, task, context);
  for (const Engine& engine : engines.subspan(1)) {
    if (best.summary.stopped || !best.summary.unsettled()) break;
    try {
      Solution next = run_engine(engine, graph, task, context);
      if (!next.summary.unsettled()) best = std::move(next);
    } catch (const NoAnswer& error) {
      if (error.reason() == NoAnswer::Reason::impossible) throw;
    }
  }
  return best;
}

// ln Z <= the sum of each term's largest log weight, and of ln(states) for each variable. One unary
// term of each variable is summed instead.
double crude_upper_bound(const FactorGraph& graph) {
  long double total = -graph.constant_energy;
  std::vector<bool> summed(graph.variable_count());
  for (const FactorGroup& group : graph.groups) {
    const Tables& tables = group.tables;
    std::pair<double, double> range;  // of the stored table
    for_each_scope(group.scope, group.count, [&](std::size_t i, std::span<const VarId> scope) {
      const VarId v = scope[0];
      if (scope.size() == 1 && !summed[v] && graph.clamp_of(v) == kFree) {
        summed[v] = true;
        double sum = -kInfinity;
        for (std::size_t s = 0; s < tables.size; ++s)
          sum = exact::log_sum(sum, -tables.energy(i, s));
        total += sum;
        return;
      }
      if (i == 0 || group.arity() == 1 || tables.layout == Tables::Layout::packed) {
        const auto [low, high] = std::ranges::minmax(tables.numbers(i));
        range = {low, high};
      }
      const double multiplier = tables.multiplier(i);
      total += tables.scale == Tables::Scale::weight
                   ? std::log(range.second)
                   : -multiplier * (multiplier < 0 ? range.second : range.first);
    });
  }
  for (const VariableBlock& block : graph.blocks) {
    const double log_states = std::log(block.cardinality);
    for (VarId v = block.range.first; v < block.range.end(); ++v) {
      if (!summed[v] && graph.clamp_of(v) == kFree) total += log_states;
    }
  }
  return static_cast<double>(total);
}

// Mean field cannot break a symmetry, and there one state of it may outweigh its bound.
void add_bounds(const FactorGraph& graph, Solution& solution, const Context& context) {
  constexpr std::size_t kIterations = 5;
  std::vector<State> first(graph.variable_count());
  for (VarId v = 0; v < first.size(); ++v) first[v] = std::max(0, graph.clamp_of(v));
  double lower = -energy_of(graph, first);
  try {
    const MeanFieldOptions brief{{.iterations = kIterations}};
    lower = std::max(lower, run_engine(brief, graph, {.kind = Kind::log_z}, context).log_z);
  } catch (const NoAnswer& error) {
    if (error.reason() == NoAnswer::Reason::impossible) throw;
  }
  solution.upper_bound = std::max(lower, crude_upper_bound(graph));
  if (lower > -kInfinity) solution.lower_bound = lower;
  solution.log_z = std::clamp(solution.log_z, lower, *solution.upper_bound);
}

// Chains that disagree count as one draw each.
double sampling_error(const Solution& solution) {
  const Summary& summary = solution.summary;
  constexpr double kAgreeing = 1.05;
  const double draws = summary.r_hat.value_or(kInfinity) < kAgreeing
                           ? std::max(1.0, summary.ess.value_or(1))
                           : static_cast<double>(GibbsOptions{}.chains);
  double variance = 1 / draws;
  for (const double p : solution.probabilities) variance = std::max(variance, p * (1 - p));
  return std::min(0.5, std::sqrt(variance / draws));
}

// The terms that lie within a few steps of a free variable.
Subgraph surroundings(const FactorGraph& graph, VarId centre) {
  constexpr std::size_t kMostVariables = 64;
  constexpr int kSteps = 5;
  std::vector<VarId> variables{centre};
  std::vector<FactorRef> factors;
  std::vector<bool> reached(graph.variable_count());
  for (int step = 0; step <= kSteps; ++step) {
    for (const VarId v : variables) reached[v] = true;
    const auto within = [&](VarId v) { return reached[v] || graph.clamp_of(v) != kFree; };
    for (std::uint32_t g = 0; g < graph.groups.size(); ++g) {
      const FactorGroup& group = graph.groups[g];
      for_each_scope(group.scope, group.count, [&](std::size_t i, std::span<const VarId> scope) {
        if (std::ranges::none_of(scope, [&](VarId v) { return reached[v]; })) return;
        if (step == kSteps) {
          if (std::ranges::all_of(scope, within))
            factors.push_back({g, static_cast<std::uint32_t>(i)});
          return;
        }
        for (const VarId v : scope) {
          if (within(v) || variables.size() == kMostVariables) continue;
          if (std::ranges::count(variables, v) == 0) variables.push_back(v);
        }
      });
    }
  }
  std::ranges::sort(variables);
  return {graph, variables, factors};
}

// How far BP is from the exact answer on the surroundings alone, and how much the rest of the graph
// moves BP. If those cannot be had, nothing is known.
double error_of_belief(const FactorGraph& graph, const Task& task, const Solution& belief,
                       const Context& context) {
  constexpr double kUnknown = 0.5;
  constexpr double kMostEntries = 1e8;
  VarId target = 0;
  for_each_variable(task.targets, [&](VarId v) { target = v; });
  if (graph.clamp_of(target) != kFree) return 0;
  const Subgraph near = surroundings(graph, target);
  const Task asked{.targets = {{near.local(target), 1}}};
  try {
    if (estimate_exact(near.graph(), {&asked, 1}, context).entries > kMostEntries) return kUnknown;
    const Solution exact = run_engine(JtOptions{}, near.graph(), asked, context);
    const Solution alone = run_engine(BpOptions{}, near.graph(), asked, context);
    double error = FixedPointSettings::kDefaultTolerance;
    for (std::size_t s = 0; s < belief.probabilities.size(); ++s) {
      error = std::max(error, std::hypot(alone.probabilities[s] - exact.probabilities[s],
                                         alone.probabilities[s] - belief.probabilities[s]));
    }
    return std::min(kUnknown, error);
  } catch (const NoAnswer& error) {
    if (error.reason() == NoAnswer::Reason::impossible) throw;
    return kUnknown;
  }
}

Kind kind_asked(const FactorGraph& graph, const Task& task) {
  return is_one_marginal(graph, task) ? Kind::marginals : task.kind;
}

// BP is the most accurate for its time wherever it settles; where it does not, sampling may. The
// mean of the old and the new message ends an oscillation of period 2.
std::vector<Engine> engines_for(Kind kind) {
  std::vector<Engine> engines{BpOptions{}, BpOptions{{.damping = 0.5}}, GibbsOptions{}};
  std::erase_if(engines, [&](const Engine& engine) { return !can_answer(engine, kind); });
  return engines;
}

// On long runs an iteration of BP is worth hundreds of sweeps, which read a few entries of each.
std::vector<Engine> engines_within(const FactorGraph& graph, Kind kind, double effort) {
  constexpr double kWorkPerEntry = 6;
  constexpr double kFewestIterations = 20;
  constexpr double kUsualIterations = 500;
  std::vector<Engine> engines = engines_for(kind);
  if (!has_long_runs(graph) || !std::holds_alternative<BpOptions>(engines.front())) return engines;
  double work = 0;
  for (const FactorGroup& group : graph.groups)
    work += kWorkPerEntry * static_cast<double>(group.count * group.arity()) *
            reduced::message_entries(group);
  const double affordable = effort * exact::kUsualWork / (kind == Kind::log_z ? 1 : 4) / work;
  if (affordable >= kUsualIterations) return engines;
  engines.erase(engines.begin());
  engines.front() =
      BpOptions{{.iterations = static_cast<std::size_t>(std::max(kFewestIterations, affordable))}};
  return engines;
}

}  // namespace

Solution sum_locally(const FactorGraph& graph, const Task& task, double effort,
                     const Context& context) {
  Task asked = task;
  asked.kind = kind_asked(graph, task);
  Solution solution = run_in_turn(engines_within(graph, asked.kind, effort), graph, asked, context);
  if (solution.summary.exact || task.kind == Kind::sample) return solution;
  if (asked.kind == Kind::marginals && !solution.summary.sampled && !solution.summary.stopped)
    solution = check_few_beliefs(std::move(solution), graph, asked, effort, context);
  if (task.kind == Kind::log_z) {
    add_bounds(graph, solution, context);
  } else if (solution.summary.sampled) {
    solution.summary.standard_error = sampling_error(solution);
  } else if (task.kind == Kind::joint && !solution.summary.standard_error) {
    solution.summary.standard_error = error_of_belief(graph, task, solution, context);
  }
  return solution;
}

std::string_view first_local_engine(const FactorGraph& graph, const Task& task) {
  return about(engines_for(kind_asked(graph, task)).front()).name;
}

}  // namespace sepset
