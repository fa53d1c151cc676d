#include "compiler/estimation/readout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/queries/statistics.hpp"
#include "runtime/dispatch/combine.hpp"
#include "runtime/dispatch/engines.hpp"
#include "runtime/engines/bp/joint_beliefs.hpp"

namespace sepset {

using semantics::ValueTables;

std::size_t numbers_per_element(const Query& query) {
  return about(query.kind).form == QueryKind::Form::summaries ? kSummarySize : 1;
}

Readout::Readout(const Question& question, const Lowered& lowered, Quantities quantities,
                 const Options& options)
    : question_(question),
      joints_(options.joints),
      builder_(std::make_unique<semantics::GraphBuilder>(question.model, question.evidence,
                                                         question.context)),
      tasks_(1) {
  builder_->graph() = lowered.graph;
  const semantics::Tabling tabling{about(question.query.engine).name,
                                   numbers_per_element(question.query) == 1, options.chains,
                                   options.most_entries};
  for (const Quantity* quantity : quantities) {
    std::size_t random_addends = 0;
    for (ValueTables& tables : tabulate_quantity(*quantity, tabling, *builder_)) {
      if (!tables.scope.empty()) random_addends += tables.count;
      Source& source = sources_.emplace_back(Source{quantity, elements_, std::move(tables)});
      if (source.tables.scope.size() < 2 || joints_ > Joints::tasks) continue;
      if (joints_ == Joints::tasks || !add_value_helpers(source.tables, *builder_)) {
        add_joint_tasks(source);
      }
    }
    adds_up_ = adds_up_ || random_addends > quantity->size();
    elements_ += quantity->size();
  }
  ask_for_marginals();
}

void Readout::add_joint_tasks(Source& source) {
  constexpr std::size_t kMostTasks = 1024;
  const ValueTables& tables = source.tables;
  if (tasks_.size() + tables.count > kMostTasks) {
    throw NoAnswer(
        NoAnswer::Reason::too_large,
        fmt::format("'{}' needs more than {} joint tables; use {} or {}", source.quantity->name,
                    kMostTasks, AutoOptions::kName, GibbsOptions::kName));
  }
  source.first_task = tasks_.size();
  for_each_scope(tables.scope, tables.count, [&](std::size_t, std::span<const VarId> scope) {
    Task& task = tasks_.emplace_back(Task{.kind = Task::Kind::joint});
    for (const VarId v : scope) task.targets.push_back({v, 1});
  });
}

void Readout::ask_for_marginals() {
  const FactorGraph& asked = graph();
  std::vector<bool> wanted(asked.variable_count());
  for (const Source& source : sources_) {
    const ValueTables& tables = source.tables;
    if (tables.scope.empty() || source.first_task > 0) continue;
    if (tables.scope.size() > 1) {
      wanted.assign(wanted.size(), true);  // a factor's belief follows from all its variables'
      break;
    }
    for_each_scope(tables.scope, tables.count,
                   [&](std::size_t, std::span<const VarId> one) { wanted[one[0]] = true; });
  }
  starts_.resize(wanted.size());
  std::size_t next = 0;
  for (const VariableBlock& block : asked.blocks) {
    for (VarId v = block.range.first; v < block.range.end(); ++v) {
      starts_[v] = next;
      if (!wanted[v]) continue;
      append_variable(tasks_[0].targets, v);
      next += block.cardinality;
    }
  }
}

class Readout::Reader {
 public:
  Reader(const Readout& readout, std::span<const Solution> solutions)
      : readout_(readout),
        solutions_(solutions),
        stride_(numbers_per_element(readout.question_.query)),
        means_(stride_ == 1 ? readout.elements_ : 0) {
    Summary& summary = found_.summary = solutions[0].summary;
    for (const Solution& solution : solutions.subspan(1)) {
      summary = combine_summaries(summary, solution.summary);
    }
    summary.clique_entries = solutions[0].summary.clique_entries;
    found_.numbers.assign(readout.elements_ * stride_, 0.0);
    if (states_error(summary)) found_.errors.assign(readout.elements_, 0.0);
  }

  Estimates run() && {
    for (const Source& source : readout_.sources_) {
      const ValueTables& tables = source.tables;
      for_each_scope(tables.scope, tables.count, [&](std::size_t i, std::span<const VarId> scope) {
        add(source, i, distribution(source, i, scope));
      });
    }
    std::ranges::copy(means_, found_.numbers.begin());
    return std::move(found_);
  }

 private:
  std::span<const double> distribution(const Source& source, std::size_t instance,
                                       std::span<const VarId> scope) {
    static constexpr double kCertain = 1;
    constexpr std::size_t kBetweenStops = 1024;
    if (scope.empty()) return {&kCertain, 1};
    if (source.first_task > 0) return solutions_[source.first_task + instance].probabilities;
    const std::span<const double> marginals = solutions_[0].probabilities;
    if (scope.size() == 1) return marginals.subspan(readout_.starts_[scope[0]], source.tables.size);

    if (!beliefs_) beliefs_.emplace(readout_.graph(), marginals, found_.summary.exact);
    if (instance % kBetweenStops == 0 && !found_.summary.stopped)
      readout_.question_.context.throw_if_stopped();
    joint_.resize(source.tables.size);
    if (readout_.joints_ == Joints::independent) {
      beliefs_->product(scope, joint_);
      return joint_;
    }
    const JointBeliefs::Found found = beliefs_->joint(scope, joint_, scratch_);
    if (found == JointBeliefs::Found::no_factor) {
      throw NoAnswer(NoAnswer::Reason::unsupported,
                     fmt::format("{} cannot answer '{}', since no term joins the variables that it "
                                 "combines; use {} or {}",
                                 BpOptions::kName, source.quantity->name, AutoOptions::kName,
                                 GibbsOptions::kName));
    }
    if (found == JointBeliefs::Found::unsettled) {
      found_.summary.exact = false;
      found_.summary.converged = false;
    }
    return joint_;
  }

  void add(const Source& source, std::size_t instance, std::span<const double> p) {
    const ValueTables& tables = source.tables;
    const std::span<const double> values = tables.table(instance);
    const std::size_t element = source.first_element + tables.places[instance];
    const bool wants_outcomes = stride_ > 1 || !found_.errors.empty();
    outcomes_.clear();
    long double mean = 0;
    for (std::size_t entry = 0; entry < p.size(); ++entry) {
      if (!std::isfinite(values[entry])) {
        if (p[entry] > 0) throw tables.fault(instance, entry);
        continue;
      }
      mean += static_cast<long double>(p[entry]) * values[entry];
      if (wants_outcomes) outcomes_.push_back({values[entry], p[entry]});
    }
    if (!found_.errors.empty()) {
      const Summary& run =
          solutions_[source.first_task > 0 ? source.first_task + instance : 0].summary;
      found_.errors[element] += error_of_mean(outcomes_, run).value_or(0);
    }
    if (stride_ == 1) {
      means_[element] += mean;
    } else {
      describe_distribution(outcomes_, &found_.numbers[element * stride_]);
    }
  }

  const Readout& readout_;
  std::span<const Solution> solutions_;
  std::size_t stride_;
  std::vector<long double> means_;
  Estimates found_;
  std::vector<PointMass> outcomes_;
  std::optional<JointBeliefs> beliefs_;
  JointBeliefs::Scratch scratch_;
  Buffer<double> joint_;
};

Estimates Readout::read(std::span<const Solution> solutions) const {
  return Reader(*this, solutions).run();
}

}  // namespace sepset
