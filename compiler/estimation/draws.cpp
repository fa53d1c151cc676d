#include "compiler/estimation/draws.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/estimation/tilting.hpp"
#include "compiler/lowering/draw_values.hpp"
#include "compiler/queries/statistics.hpp"
#include "runtime/dispatch/combine.hpp"
#include "runtime/dispatch/easy_marginals.hpp"
#include "runtime/dispatch/solve.hpp"
#include "runtime/engines/exact/exact.hpp"
#include "runtime/engines/gibbs/chain_statistics.hpp"
#include "runtime/engines/gibbs/gibbs.hpp"
#include "runtime/engines/importance/importance.hpp"
#include "runtime/graph/prune.hpp"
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

// How much the values that an element can take, and its draws did not, may add.
double unseen_of(const DrawValues::Reach& reach, std::span<const PointMass> draws) {
  const auto [least, most] = std::ranges::minmax(draws, {}, &PointMass::value);
  const double spread = most.value - least.value;
  const double if_unbounded = spread > 0 ? 0 : std::max(1.0, std::abs(most.value));
  const auto known = [&](double gap) { return std::isfinite(gap) ? gap : if_unbounded; };
  return unseen_reach(
      std::max(known(reach.values.high - most.value), known(least.value - reach.values.low)),
      spread, reach.variables);
}

// Fills in the numbers and the errors, and returns the worst of each statistic. A chain has all the
// values of each of its draws in turn. Draws that have `weights` are independent.
TraceStatistics describe_traces(std::span<const Buffer<double>> chains,
                                std::span<const double> weights, const DrawValues& values,
                                const Question& question, Estimates& found) {
  constexpr double kDoubtfulSpread = 10;  // times, by which one more draw could raise an sd
  const std::size_t stride = numbers_per_element(question.query);
  const std::size_t count = values.count();
  found.numbers.resize(count * stride);
  found.errors.resize(count);
  TraceStatistics worst{.ess = kInfinity};
  std::vector<std::vector<double>> traces;
  std::vector<PointMass> outcomes;
  const double total = std::reduce(weights.begin(), weights.end());
  for (std::size_t element = 0; element < count; ++element) {
    traces.clear();
    outcomes.clear();
    for (const Buffer<double>& chain : chains) {
      if (!chain.empty()) traces.emplace_back();
      for (std::size_t at = element; at < chain.size(); at += count) {
        traces.back().push_back(chain[at]);
        outcomes.push_back({chain[at], 0});
      }
    }
    for (std::size_t d = 0; d < outcomes.size(); ++d) {
      outcomes[d].probability =
          weights.empty() ? 1 / static_cast<double>(outcomes.size()) : weights[d] / total;
    }
    const TraceStatistics own = weights.empty() ? judge_chains(traces) : judge_draws(outcomes);
    const double unseen = unseen_of(values.reach(element), outcomes);
    found.errors[element] = std::hypot(own.error, unseen / own.ess);
    worst.ess = std::min(worst.ess, own.ess);
    worst.r_hat = std::max(worst.r_hat, own.r_hat);
    worst.varies = worst.varies && own.varies;
    found.numbers[element * stride] = own.mean;
    if (stride == 1) continue;
    describe_distribution(outcomes, &found.numbers[element * stride]);
    if (unseen > kDoubtfulSpread * std::sqrt(own.variance * own.ess) && own.varies)
      found.summary.converged = false;
  }
  return worst;
}

// One round of draws from each component. Appends their weights, and returns their values.
Buffer<double> draw_round(const Tilting& tilting, std::span<const Elimination> eliminations,
                          const DrawValues& values, std::vector<double>& weights,
                          const Context& context) {
  const std::size_t width = count_variables(tilting.variables());
  std::vector<State> states;
  for (std::size_t k = 0; k < eliminations.size(); ++k) {
    const std::vector<State> more = std::move(eliminations[k].solve(context.keyed(k))[0].states);
    states.insert(states.end(), more.begin(), more.end());
  }
  const std::size_t count = width == 0 ? 1 : states.size() / width;
  Buffer<double> trace(count * values.count());
  Buffer<double> own(count);
  parallel_for(context, count, 1 + count / 64, [&](std::size_t begin, std::size_t end) {
    context.throw_if_stopped();
    for (std::size_t d = begin; d < end; ++d) {
      const std::span<const State> draw = std::span(states).subspan(d * width, width);
      values.evaluate(draw, std::span(trace).subspan(d * values.count(), values.count()));
      own[d] = tilting.weight(draw);
    }
  });
  weights.insert(weights.end(), own.begin(), own.end());
  return trace;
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
      static_cast<std::size_t>(std::ceil(static_cast<double>(options.kept_sweeps()) / most));
  const Measure measure{values.count(), [&](std::span<const State> draw, std::span<double> out) {
                          values.evaluate(draw, out);
                        }};
  const Task task{.kind = Task::Kind::sample,
                  .targets = std::move(variables),
                  .count = options.chains * (options.kept_sweeps() / spacing),
                  .measure = &measure};
  const Solution solution = std::move(solve(graph, {&task, 1}, options, question.context).front());

  Estimates found;
  const TraceStatistics worst = describe_traces(solution.traces, {}, values, question, found);
  const bool in_doubt = found.summary.unsettled();
  Summary& summary = found.summary = solution.summary;
  if (summary.stopped || values.count() == 0) return found;
  // Chains that differ in single variables but agree on the quantities have shown that those do not
  // depend on the mode. If the chains agree in everything, the engine's search for other modes
  // counts. So it does if they were given a start, which may be all that they agree for.
  const bool differ = !graph.start && !suffices(summary.r_hat.value_or(1), summary.ess.value_or(0));
  summary.converged = !in_doubt && suffices(worst.r_hat, worst.ess) &&
                      (!summary.unsettled() || (differ && worst.varies));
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
  const double work = kWorkOfDraws * effort;
  const Task plain{.kind = Task::Kind::sample,
                   .targets = variables_in_graph(question, lowered, quantities)};
  const ExactCost cost = price_exact(lowered.graph, {&plain, 1}, context);
  if (!cost.fits) throw NoAnswer(NoAnswer::Reason::too_large, "exact draws are past the limits");
  const DrawValues values = values_of(question, quantities);
  const Tilting tilting(lowered.graph, plain.targets, cost.entries <= work, context);
  const std::size_t width = count_variables(tilting.variables());
  const double wanted =
      std::max(kFewestDraws, std::min({kMostDraws * effort, affordable_draws(values, work, context),
                                       work / kWorkPerVariable / lowered.graph.variable_count()}));
  const double room = std::min(kStatesAtOnce, memory_left(context) / 8 / sizeof(State));
  const auto batches = static_cast<std::size_t>(
      std::clamp(std::ceil(wanted * static_cast<double>(width) / room), 1.0, std::floor(wanted)));
  context.require_memory(wanted * static_cast<double>(values.count() + 1) * sizeof(double),
                         "the draws");
  // A multiple of this keeps each component's share exact.
  constexpr double kParts = 6;
  const double count = kParts * std::ceil(wanted / static_cast<double>(batches) / kParts);
  std::vector<Task> tasks;
  std::vector<Elimination> eliminations;
  tasks.reserve(tilting.components().size());
  for (const Tilting::Component& component : tilting.components()) {
    tasks.push_back({.kind = Task::Kind::sample,
                     .targets = tilting.variables(),
                     .count = static_cast<std::size_t>(std::round(count * component.share))});
    eliminations.emplace_back(component.graph, std::span(&tasks.back(), 1), context);
  }

  Estimates found{{.engine = JtOptions::kName, .sampled = true}};
  std::vector<Buffer<double>> traces;
  std::vector<double> weights;
  for (std::size_t batch = 0; batch < batches && !found.summary.stopped; ++batch) {
    try {
      traces.push_back(draw_round(tilting, eliminations, values, weights, context.keyed(batch)));
    } catch (const NoAnswer& error) {
      if (error.reason() != NoAnswer::Reason::stopped || traces.empty()) throw;
      found.summary.stopped = true;
    }
  }
  const double ess = describe_traces(traces, weights, values, question, found).ess;
  found.summary.ess = std::round(std::min(ess, static_cast<double>(weights.size())));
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
  const bool clusters = gibbs_moves_clusters(lowered.graph, question.context);
  const double usual_work = clusters ? work_of_cluster_moves(lowered.graph)
                                     : work_of_gibbs(lowered.graph, question.context);
  if (clusters && usual_work > budget) {  // all but at the critical point, short chains do
    options = {.sweeps = options.kept_sweeps() / kGrowth, .burn_in = options.dropped_sweeps() / 2};
    Estimates brief = run();
    if (brief.summary.stopped || !brief.summary.unsettled()) return brief;
    options = {};
  }
  Estimates best = run();
  options.temperatures = 1;  // tempering is past any budget at these lengths
  for (double work = kGrowth * usual_work; work <= budget && !best.summary.stopped;
       work *= kGrowth) {
    const Summary& last = best.summary;
    if (last.r_hat >= mcmc::Mixing::kLargestRHat ||
        last.ess < kEnoughDraws * std::min(effort, 1.0)) {
      options.sweeps = options.kept_sweeps() * kGrowth;
      options.burn_in = options.dropped_sweeps() * kGrowth;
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

}  // namespace sepset
