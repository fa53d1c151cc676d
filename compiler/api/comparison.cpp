#include "compiler/api/comparison.hpp"

#include <algorithm>

#include "compiler/api/answering.hpp"
#include "compiler/api/composite.hpp"
#include "compiler/api/query_task.hpp"
#include "compiler/api/routing.hpp"
#include "compiler/api/stopwatch.hpp"
#include "compiler/lowering/filtering.hpp"
#include "runtime/dispatch/solve.hpp"
#include "runtime/support/memory.hpp"

namespace sepset {
namespace {

class Trials {
 public:
  Trials(const Program& program, const Query& query)
      : context_(program.context()),
        evidence_(evidence_for(program.evidence(), query)),
        lowered_(lower_query(program.model(), evidence_, query, context_)),
        task_(QueryTask({program.model(), evidence_, query, context_}, lowered_).task()) {
    std::string ignored;
    exact_ = attempt(task_, JtOptions{}, ignored);
    if (exact_ && has_log_z()) exact_z_ = attempt({Task::Kind::log_z}, JtOptions{}, ignored);
  }

  [[nodiscard]] const std::optional<Solution>& exact() const { return exact_; }

  [[nodiscard]] Trial run(const Engine& engine) const {
    Trial trial;
    std::optional<Solution> solution =
        timed(trial.seconds, [&] { return attempt(task_, engine, trial.failure); });
    if (!solution) return trial;
    trial.summary = solution->summary;
    if (task_.kind == Task::Kind::map) {
      trial.energy = solution->energy;
      trial.lower_bound = solution->lower_bound;
    } else if (task_.kind != Task::Kind::log_z && exact_) {
      measure_errors(solution->probabilities, trial);
    }
    std::string ignored;
    if (task_.kind == Task::Kind::marginals)
      solution = attempt({Task::Kind::log_z}, engine, ignored);
    if (solution && has_log_z()) trial.log_z = solution->log_z;
    if (trial.log_z && exact_z_) trial.log_z_error = *trial.log_z - exact_z_->log_z;
    return trial;
  }

 private:
  [[nodiscard]] bool has_log_z() const {
    return task_.kind == Task::Kind::marginals || task_.kind == Task::Kind::log_z;
  }

  std::optional<Solution> attempt(const Task& task, const Engine& engine,
                                  std::string& failure) const {
    try {
      context_.throw_if_stopped();
      return within_limit(context_, [&] {
        require_ability(engine, lowered_.graph, task);
        return std::move(solve(lowered_.graph, {&task, 1}, engine, context_).front());
      });
    } catch (const NoAnswer& error) {
      if (error.reason() == NoAnswer::Reason::impossible) throw;
      failure = error.what();
      return std::nullopt;
    }
  }

  void measure_errors(const Buffer<double>& p, Trial& trial) const {
    std::size_t at = 0;
    std::size_t count = 0;
    double total = 0;
    double worst = 0;
    const auto measure = [&](std::size_t size, bool counts) {
      double distance = 0;
      for (const std::size_t end = at + size; at < end; ++at) {
        distance += std::abs(p[at] - exact_->probabilities[at]) / 2;
      }
      total += distance;
      worst = std::max(worst, distance);
      count += counts ? 1 : 0;
    };
    const FactorGraph& graph = lowered_.graph;
    if (task_.kind == Task::Kind::joint) {
      measure(p.size(), true);
    } else {
      for_each_variable(task_.targets, [&](VarId v) {
        measure(graph.block_of(v).cardinality, graph.clamp_of(v) == kFree);
      });
    }
    trial.mean_error = total / static_cast<double>(std::max<std::size_t>(count, 1));
    trial.worst_error = worst;
  }

  const Context& context_;
  Evidence evidence_;
  Lowered lowered_;
  Task task_;
  std::optional<Solution> exact_;
  std::optional<Solution> exact_z_;
};

void measure_gaps(Comparison& comparison, std::optional<double> optimum) {
  double best = optimum.value_or(kInfinity);
  double bound = -kInfinity;
  for (const Trial& trial : comparison.trials) {
    best = std::min(best, trial.energy.value_or(kInfinity));
    bound = std::max(bound, trial.lower_bound.value_or(-kInfinity));
    comparison.against_exact |= trial.summary.exact;
  }
  if (best == kInfinity) return;
  comparison.least_energy = comparison.against_exact || bound == -kInfinity ? best : bound;
  for (Trial& trial : comparison.trials) {
    if (trial.energy) trial.gap = *trial.energy - *comparison.least_energy;
  }
}

// By the numbers of the answers themselves: the means, the bits, the probabilities or the energy.
Comparison compare_answers(const Program& program, Query query, std::span<const Engine> engines) {
  const auto attempt = [&](const Engine& engine, Trial& trial) -> std::optional<Answer> {
    query.engine = engine;
    Stats stats;
    try {
      program.context().throw_if_stopped();
      Answer answer = within_limit(program.context(), [&] {
        return answer_query(program.model(), program.evidence(), query, program.context(), stats);
      });
      trial.summary = answer.summary;
      trial.seconds = stats.inference_seconds;
      return answer;
    } catch (const NoAnswer& error) {
      if (error.reason() == NoAnswer::Reason::impossible) throw;
      trial.failure = error.what();
      return std::nullopt;
    }
  };
  Trial ignored;
  const Evidence evidence = evidence_for(program.evidence(), query);
  std::optional<Answer> exact = attempt(JtOptions{}, ignored);
  if (!exact && involves_numbers(program.model(), evidence, query))
    exact = attempt(GaussianOptions{}, ignored);
  const Task::Kind kind = about(query.kind).task.value();
  Comparison comparison{query.name, kind, exact.has_value()};
  for (const Engine& engine : engines) {
    Trial& trial = comparison.trials.emplace_back();
    const std::optional<Answer> answer = attempt(engine, trial);
    if (answer && kind == Task::Kind::map) {
      trial.energy = answer->value;
      trial.lower_bound = answer->lower_bound;
    }
    if (answer && kind == Task::Kind::log_z) trial.log_z = answer->value;
    if (trial.log_z && exact) trial.log_z_error = answer->value - exact->value;
    if (!answer || !exact || trial.energy || trial.log_z) continue;
    const std::size_t stride = about(*exact).form == QueryKind::Form::summaries ? kSummarySize : 1;
    double total = std::abs(answer->value - exact->value);  // of a probability
    double worst = total;
    double count = 0;
    for (std::size_t i = 0; i < exact->numbers.size(); i += stride, ++count) {
      const double error = std::abs(answer->numbers[i] - exact->numbers[i]);
      total += error;
      worst = std::max(worst, error);
    }
    trial.mean_error = total / std::max(count, 1.0);
    trial.worst_error = worst;
  }
  if (kind == Task::Kind::map)
    measure_gaps(comparison, exact ? std::optional(exact->value) : std::nullopt);
  return comparison;
}

}  // namespace

std::vector<Comparison> compare_engines(const Program& program, std::span<const Query> queries,
                                        std::span<const Engine> engines) {
  const auto has_numbers = [&](Query query) {
    query.engine = {};
    return involves_numbers(program.model(), evidence_for(program.evidence(), query), query);
  };
  std::vector<Comparison> comparisons;
  for (const Query& query : queries) {
    const std::optional<Task::Kind> kind = about(query.kind).task;
    const auto covers = [&](const Query& other) {
      return about(other.kind).task == Task::Kind::marginals && !is_composite(other) &&
             other.evidence == query.evidence && !has_numbers(other);
    };
    if (!kind || kind == Task::Kind::sample) continue;
    const bool with_numbers = has_numbers(query);
    if (kind == Task::Kind::log_z && !with_numbers && std::ranges::any_of(queries, covers))
      continue;
    if (is_composite(query) || with_numbers) {
      comparisons.push_back(compare_answers(program, query, engines));
      continue;
    }

    explaining(program.model(), evidence_for(program.evidence(), query), program.context(), [&] {
      const Trials trials(program, query);
      Comparison& comparison =
          comparisons.emplace_back(Comparison{query.name, *kind, trials.exact().has_value()});
      for (const Engine& engine : engines) comparison.trials.push_back(trials.run(engine));
      if (kind != Task::Kind::map) return;
      const std::optional<Solution>& exact = trials.exact();
      measure_gaps(comparison, exact ? std::optional(exact->energy) : std::nullopt);
    });
  }
  return comparisons;
}

}  // namespace sepset
