#include "compiler/api/information.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/api/query_task.hpp"
#include "compiler/limits.hpp"
#include "runtime/dispatch/combine.hpp"
#include "runtime/dispatch/plan.hpp"
#include "runtime/support/units.hpp"

namespace sepset {
namespace {

// One task under changing evidence on some variables. It is planned once where that can be done.
class RepeatedTask {
 public:
  RepeatedTask(const Question& question, const FactorGraph& graph, Task task,
               std::span<const VarId> observable)
      : question_(question),
        graph_(graph),
        task_(std::move(task)),
        observable_(observable.begin(), observable.end()) {
    if (may_share_tree(question.query.engine))
      cost_ = price_shared_tree(graph, task_, question.context);
    if (cost_) solver_.emplace(graph, observable, std::span(&task_, 1), question.context);
  }

  [[nodiscard]] const std::optional<ExactCost>& shared_cost() const { return cost_; }

  [[nodiscard]] Solution run(std::span<const State> row) const {
    if (solver_) return std::move(solver_->solve(row).front());
    FactorGraph given = graph_;
    for (std::size_t c = 0; c < row.size(); ++c) {
      if (row[c] != kFree) given.clamp(observable_[c], row[c]);
    }
    return std::move(solve(given, {&task_, 1}, question_.query.engine, question_.context).front());
  }

 private:
  Question question_;
  const FactorGraph& graph_;
  Task task_;
  std::vector<VarId> observable_;
  std::optional<ExactCost> cost_;
  std::optional<BatchSolver> solver_;
};

// The graph's variables that `about` names and that are not observed, ascending.
std::vector<VarId> subjects_of(const Question& question, const Lowered& lowered) {
  std::vector<VarId> subjects;
  for (const Target& target : question.query.about) {
    const Variable& variable = question.model.variables[target.variable];
    for_each_variable({question.model.range_of(target)}, [&](VarId v) {
      if (!std::isnan(question.evidence.value(variable, v))) return;
      subjects.push_back(*lowered.first[target.variable] + v - variable.range.first);
    });
  }
  std::ranges::sort(subjects);
  subjects.erase(std::unique(subjects.begin(), subjects.end()), subjects.end());
  std::erase_if(subjects, [&](VarId v) { return lowered.graph.block_of(v).cardinality == 1; });
  double states = 1;
  for (const VarId v : subjects) states *= lowered.graph.block_of(v).cardinality;
  if (states <= limits::kAboutStates) return subjects;
  throw NoAnswer(NoAnswer::Reason::too_large,
                 fmt::format("'about' has more than {} joint states, and each takes a pass; name "
                             "fewer variables there",
                             format_count(limits::kAboutStates)));
}

Task marginals_of(std::span<const VarId> variables) {
  Task task;
  for (const VarId v : variables) append_variable(task.targets, v);
  return task;
}

std::vector<VarId> joined(std::span<const VarId> first, std::span<const VarId> second) {
  std::vector<VarId> all(first.begin(), first.end());
  all.insert(all.end(), second.begin(), second.end());
  return all;
}

class MutualInformation {
 public:
  MutualInformation(const Question& question, const Lowered& lowered, std::vector<VarId> subjects,
                    std::span<const VarId> observable)
      : question_(question),
        context_(question.context),
        graph_(lowered.graph),
        subjects_(std::move(subjects)),
        asked_(question, lowered),
        targets_(question, graph_, asked_.task(), joined(subjects_, observable)),
        weights_(question, graph_, marginals_of(subjects_), joined(subjects_, observable)) {}

  // No value unless every pass is on a planned tree.
  [[nodiscard]] std::optional<double> shared_bytes() const {
    if (!targets_.shared_cost() || !weights_.shared_cost()) return std::nullopt;
    return std::max(targets_.shared_cost()->bytes, weights_.shared_cost()->bytes);
  }

  [[nodiscard]] Answer solve(std::span<const State> row, const std::vector<bool>& skipped) const {
    constexpr double kRounding = 1e-14;
    Sums sums{std::vector<State>(subjects_.size(), kFree), skipped};
    sums.row.insert(sums.row.end(), row.begin(), row.end());
    const std::vector<State> unconditioned = sums.row;
    add_states(0, 1, sums);
    if (sums.weight == 0) throw NoAnswer::impossible();
    Solution mixture{*sums.summary, std::move(sums.marginals)};
    for (double& p : mixture.probabilities) p /= sums.weight;
    if (!mixture.summary.exact && !mixture.summary.unsettled() && !subjects_.empty() &&
        !agree(mixture, targets_.run(unconditioned))) {
      mixture.summary.converged = false;
    }
    Answer answer = asked_.answer(std::move(mixture), skipped);
    for (std::size_t i = 0; i < answer.numbers.size(); ++i) {
      const double bits = answer.numbers[i] - sums.entropies[i] / sums.weight;
      answer.numbers[i] = bits > kRounding * answer.numbers[i] ? bits : 0;
    }
    if (question_.query.targets.empty()) leave_out_subjects(answer);
    return answer;
  }

 private:
  // The conditionals have to average to the marginals.
  static bool agree(const Solution& mixture, const Solution& marginals) {
    constexpr double kTolerated = 0.02;
    const auto error = [](const Summary& run) {
      return run.standard_error.value_or(run.ess ? 0.5 / std::sqrt(std::max(1.0, *run.ess)) : 0);
    };
    const double most =
        kTolerated + 5 * std::hypot(error(mixture.summary), error(marginals.summary));
    return std::ranges::equal(mixture.probabilities, marginals.probabilities,
                              [&](double a, double b) { return std::abs(a - b) <= most; });
  }

  // An array stays whole, so its elements in `about` count as observed ones do.
  void leave_out_subjects(Answer& answer) const {
    std::size_t first = 0;
    for (const Target& target : answer.targets) {
      const VarRange range = question_.model.range_of(target);
      for (const Target& subject : question_.query.about) {
        if (subject.element && range.contains(*subject.element))
          answer.numbers[first + *subject.element - range.first] = 0;
      }
      first += range.count;
    }
  }

  // Over the subjects' states so far, each weighted by its probability.
  struct Sums {
    std::vector<State> row;
    const std::vector<bool>& skipped;
    std::optional<Summary> summary;
    double weight = 0;
    Buffer<double> marginals;
    Buffer<double> entropies;
  };

  static void add_scaled(Buffer<double>& sums, double weight, std::span<const double> numbers) {
    sums.resize(numbers.size(), 0.0);
    for (std::size_t i = 0; i < numbers.size(); ++i) sums[i] += weight * numbers[i];
  }

  // By the chain rule, one subject after another.
  void add_states(std::size_t depth, double weight, Sums& sums) const {
    context_.throw_if_stopped();
    const bool complete = depth == subjects_.size();
    Solution solution;
    try {
      solution = (complete ? targets_ : weights_).run(sums.row);
    } catch (const NoAnswer& error) {
      // An approximation may have given weight to a state that has none.
      if (depth > 0 && error.reason() == NoAnswer::Reason::impossible) return;
      throw;
    }
    sums.summary =
        sums.summary ? combine_summaries(*sums.summary, solution.summary) : solution.summary;
    if (complete) {
      sums.weight += weight;
      add_scaled(sums.marginals, weight, solution.probabilities);
      add_scaled(sums.entropies, weight, asked_.answer(std::move(solution), sums.skipped).numbers);
      return;
    }
    std::size_t first = 0;
    for (std::size_t k = 0; k < depth; ++k) first += graph_.block_of(subjects_[k]).cardinality;
    for (State s = 0; s < graph_.block_of(subjects_[depth]).cardinality; ++s) {
      const double p = solution.probabilities[first + s];
      sums.row[depth] = s;
      if (p > 0) add_states(depth + 1, weight * p, sums);
    }
    sums.row[depth] = kFree;
  }

  Question question_;
  const Context& context_;
  const FactorGraph& graph_;
  std::vector<VarId> subjects_;
  QueryTask asked_;
  RepeatedTask targets_;
  RepeatedTask weights_;
};

}  // namespace

Answer answer_information(const Question& question, const Lowered& lowered) {
  return MutualInformation(question, lowered, subjects_of(question, lowered), {}).solve({}, {});
}

std::optional<RowPlan> plan_information(const Question& question, const Lowered& lowered,
                                        std::span<const VarId> observable) {
  std::vector<VarId> subjects = subjects_of(question, lowered);
  if (std::ranges::find_first_of(subjects, observable) != subjects.end()) return std::nullopt;
  const auto planned =
      std::make_shared<const MutualInformation>(question, lowered, std::move(subjects), observable);
  const std::optional<double> bytes = planned->shared_bytes();
  if (!bytes) return std::nullopt;
  return RowPlan{[planned](std::span<const State> row, const std::vector<bool>& skipped) {
                   return planned->solve(row, skipped);
                 },
                 *bytes};
}

}  // namespace sepset
