#include "compiler/estimation/draws.hpp"

#include <algorithm>
#include <cmath>

#include "compiler/lowering/draw_values.hpp"
#include "compiler/queries/statistics.hpp"
#include "runtime/dispatch/combine.hpp"
#include "runtime/dispatch/solve.hpp"
#include "runtime/engines/exact/exact.hpp"
#include "runtime/engines/gibbs/chain_statistics.hpp"
#include "runtime/engines/importance/importance.hpp"
#include "runtime/graph/prune.hpp"
#include "runtime/recognition/lattice.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset {
namespace {

using semantics::DrawValues;

constexpr double kWorkOfDraws = 3e9;  // in about nanoseconds, for an effort of 1

DrawValues values_of(const Question& question, Quantities quantities) {
  const auto& [model, evidence, query, context] = question;
  return {quantities, semantics::free_variables(quantities, model, evidence), model, evidence,
          context};
}

// The most draws whose values are worth `work`, and have room.
double affordable_draws(const DrawValues& values, double work, const Context& context) {
  const double bytes =
      static_cast<double>(std::max<std::size_t>(values.count(), 1) * sizeof(double));
  return std::min(work / values.work(), memory_left(context) / 8 / bytes);
}

// Fills in the numbers and the errors, and returns the worst of each statistic. A chain has `count`
// values for each of its draws.
TraceStatistics describe_traces(std::span<const Buffer<double>> chains, std::size_t count,
                                bool independent, const Question& question, Estimates& found) {
  const std::size_t stride = numbers_per_element(question.query);
  found.numbers.resize(count * stride);
  found.errors.resize(count);
  TraceStatistics worst{.ess = kInfinity};
  std::vector<std::vector<double>> traces;
  std::vector<PointMass> outcomes;
  for (std::size_t element = 0; element < count; ++element) {
    traces.clear();
    outcomes.clear();
    for (const Buffer<double>& chain : chains) {
      if (!chain.empty()) traces.emplace_back();
      for (std::size_t at = element; at < chain.size(); at += count) {
        traces.back().push_back(chain[at]);
      }
    }
    const TraceStatistics own = judge_traces(traces, independent);
    found.errors[element] = own.error;
    worst.ess = std::min(worst.ess, own.ess);
    worst.r_hat = std::max(worst.r_hat, own.r_hat);
    worst.varies = worst.varies && own.varies;
    found.numbers[element * stride] = own.mean;
    if (stride == 1) continue;
    for (const std::vector<double>& trace : traces) {
      for (const double value : trace) outcomes.push_back({value, 1});
    }
    for (PointMass& outcome : outcomes) outcome.probability /= static_cast<double>(outcomes.size());
    describe_distribution(outcomes, &found.numbers[element * stride]);
  }
  return worst;
}

bool suffices(double r_hat, double ess) {
  return r_hat < mcmc::Mixing::kLargestRHat && ess >= mcmc::Mixing::kSmallestEss;
}

Estimates run_gibbs(const Question& question, const FactorGraph& graph, VarRanges variables,
                    const DrawValues& values, const GibbsOptions& options, double work) {
  constexpr double kFewestPerChain = 64;
  const auto chains = static_cast<double>(options.chains);
  const double most =
      std::max(kFewestPerChain, affordable_draws(values, work, question.context) / chains);
  const auto spacing =
      static_cast<std::size_t>(std::ceil(static_cast<double>(options.sweeps) / most));
  const Measure measure{values.count(), [&](std::span<const State> draw, std::span<double> out) {
                          values.evaluate(draw, out);
                        }};
  const Task task{.kind = Task::Kind::sample,
                  .targets = std::move(variables),
                  .count = options.chains * (options.sweeps / spacing),
                  .measure = &measure};
  const Solution solution = std::move(solve(graph, {&task, 1}, options, question.context).front());

  Estimates found{solution.summary};
  const TraceStatistics worst =
      describe_traces(solution.traces, values.count(), false, question, found);
  Summary& summary = found.summary;
  if (summary.stopped || values.count() == 0) return found;
  // Chains that differ in single variables but agree on the quantities have shown that those do not
  // depend on the mode. If the chains agree in everything, the engine's search for other modes
  // counts.
  const bool differ = !suffices(summary.r_hat.value_or(1), summary.ess.value_or(0));
  summary.converged =
      suffices(worst.r_hat, worst.ess) && (!summary.unsettled() || (differ && worst.varies));
  summary.r_hat = worst.r_hat;
  summary.ess = worst.ess;
  return found;
}

}  // namespace

VarRanges variables_in_graph(const Question& question, const Lowered& lowered,
                             Quantities quantities) {
  const Model& model = question.model;
  VarRanges ranges = semantics::free_variables(quantities, model, question.evidence);
  for (VarRange& range : ranges) {
    const std::size_t declaration = model.declaration_of(range.first);
    range.first += *lowered.first[declaration] - model.variables[declaration].range.first;
  }
  return ranges;
}

Estimates estimate_by_exact_draws(const Question& question, const Lowered& lowered,
                                  Quantities quantities, double effort) {
  constexpr double kFewestDraws = 400;
  constexpr double kMostDraws = 1e5;
  constexpr double kWorkPerVariable = 30;
  constexpr double kStatesAtOnce = 1U << 25;
  const Context& context = question.context;
  const DrawValues values = values_of(question, quantities);
  Task task{.kind = Task::Kind::sample,
            .targets = variables_in_graph(question, lowered, quantities)};
  const std::size_t width = count_variables(task.targets);
  const double work = kWorkOfDraws * effort;
  const double wanted =
      std::max(kFewestDraws, std::min({kMostDraws * effort, affordable_draws(values, work, context),
                                       work / kWorkPerVariable / lowered.graph.variable_count()}));
  const double room = std::min(kStatesAtOnce, memory_left(context) / 8 / sizeof(State));
  const auto batches = static_cast<std::size_t>(
      std::clamp(std::ceil(wanted * static_cast<double>(width) / room), 1.0, std::floor(wanted)));
  task.count = (static_cast<std::size_t>(wanted) + batches - 1) / batches;
  const std::size_t size = task.count * values.count();
  context.require_memory(static_cast<double>(batches * size * sizeof(double)), "the draws");

  const Elimination elimination(lowered.graph, {&task, 1}, context);
  Estimates found{{.engine = JtOptions::kName, .sampled = true}};
  std::vector<Buffer<double>> traces;
  for (std::size_t batch = 0; batch < batches && !found.summary.stopped; ++batch) {
    try {
      const std::vector<State> states =
          std::move(elimination.solve(context.keyed(batch))[0].states);
      Buffer<double> trace(size);
      parallel_for(
          context, task.count, 1 + task.count / 64, [&](std::size_t begin, std::size_t end) {
            context.throw_if_stopped();
            for (std::size_t d = begin; d < end; ++d) {
              values.evaluate(std::span(states).subspan(d * width, width),
                              std::span(trace).subspan(d * values.count(), values.count()));
            }
          });
      traces.push_back(std::move(trace));
    } catch (const NoAnswer& error) {
      if (error.reason() != NoAnswer::Reason::stopped || traces.empty()) throw;
      found.summary.stopped = true;
    }
  }
  describe_traces(traces, values.count(), true, question, found);
  found.summary.ess = static_cast<double>(traces.size() * task.count);
  return found;
}

Estimates estimate_by_gibbs(const Question& question, const Lowered& lowered, Quantities quantities,
                            const GibbsOptions& options) {
  return run_gibbs(question, lowered.graph, variables_in_graph(question, lowered, quantities),
                   values_of(question, quantities), options, kWorkOfDraws);
}

Estimates estimate_by_gibbs(const Question& question, const Lowered& lowered, Quantities quantities,
                            double effort) {
  constexpr double kEnoughDraws = 2000;
  constexpr std::size_t kGrowth = 4;
  const VarRanges variables = variables_in_graph(question, lowered, quantities);
  const DrawValues values = values_of(question, quantities);
  const double budget = kWorkOfDraws * effort;
  GibbsOptions options;
  const auto run = [&] {
    return run_gibbs(question, lowered.graph, variables, values, options, budget / 8);
  };
  Estimates best = run();
  options.temperatures = 1;  // tempering is past any budget at these lengths
  for (double work = kGrowth * work_of_gibbs(lowered.graph, question.context);
       work <= budget && !best.summary.stopped; work *= kGrowth) {
    const Summary& last = best.summary;
    if (last.r_hat >= mcmc::Mixing::kLargestRHat ||
        last.ess < kEnoughDraws * std::min(effort, 1.0)) {
      options.sweeps *= kGrowth;
      options.burn_in *= kGrowth;
    } else if (last.unsettled() && options.chains == GibbsOptions{}.chains) {
      options.chains *= kGrowth;  // they may all have fallen into one mode
    } else {
      break;
    }
    Estimates next = run();
    if (next.summary.stopped) {
      best.summary.stopped = true;
    } else if (next.summary.unsettled() && !last.unsettled()) {
      break;
    } else {
      best = std::move(next);
    }
  }
  return best;
}

Estimates estimate_by_replicates(const Readout& readout, ImportanceOptions options,
                                 const Context& context) {
  constexpr std::size_t kReplicates = 16;
  if (options.count) options.count = (*options.count + kReplicates - 1) / kReplicates;
  const importance::Budget share = importance::Budget{options}.times(1.0 / kReplicates);
  const auto run = [&](std::size_t key) {
    std::vector<Solution> solutions;
    for (const Task& task : readout.tasks()) {
      const FactorGraph pruned = prune_barren(readout.graph(), task.targets);
      solutions.push_back(solve_importance_within(pruned, task, share, context.keyed(key)));
      solutions.back().summary.sampled = true;
    }
    return readout.read(solutions);
  };
  Estimates all = run(0);
  if (all.summary.exact) return all;
  Buffer<double> squares(all.numbers.size(), 0.0);
  double runs = 1;
  for (std::size_t key = 1; key < kReplicates && !all.summary.stopped; ++key) {
    Estimates next;
    try {
      next = run(key);
    } catch (const NoAnswer& error) {
      if (error.reason() != NoAnswer::Reason::stopped) throw;
      all.summary.stopped = true;
      break;
    }
    all.summary = combine_summaries(all.summary, next.summary);
    ++runs;
    for (std::size_t i = 0; i < squares.size(); ++i) {
      const double step = next.numbers[i] - all.numbers[i];
      all.numbers[i] += step / runs;
      squares[i] += step * (next.numbers[i] - all.numbers[i]);
    }
  }
  all.errors.resize(squares.size(), 0.0);
  for (std::size_t i = 0; i < squares.size(); ++i) {
    if (squares[i] > 0) all.errors[i] = std::sqrt(squares[i] / (runs - 1) / runs);
  }
  return all;
}

double work_of_gibbs(const FactorGraph& graph, const Context& context) {
  constexpr VarId kSmallestGrid = 1025;  // a smaller one may go to the general sampler
  constexpr double kWorkOnGrid = 0.5;    // per factor and sweep
  constexpr double kWorkOnGraph = 25;
  const GibbsOptions usual;
  const bool on_grid =
      graph.variable_count() >= kSmallestGrid && recognize_lattice(graph, context).has_value();
  const auto size = static_cast<double>(graph.factor_count() + graph.variable_count() + 1);
  return size * (on_grid ? kWorkOnGrid : kWorkOnGraph) *
         static_cast<double>(usual.chains * (usual.burn_in + usual.sweeps));
}

}  // namespace sepset
