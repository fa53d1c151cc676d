#include "compiler/estimation/readout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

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
  builder_->sums() = lowered.sums;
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

bool Readout::reads_joints() const {
  return std::ranges::any_of(sources_,
                             [](const Source& source) { return source.tables.scope.size() > 1; });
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

template <class Visit>
void Readout::for_each_marginal(const Solution& solution, Visit visit) const {
  for (const Source& source : sources_) {
    const ValueTables& tables = source.tables;
    if (tables.scope.size() != 1) continue;
    for_each_scope(tables.scope, tables.count, [&](std::size_t i, std::span<const VarId> one) {
      visit(source.first_element + tables.places[i], one[0], tables.table(i),
            std::span(solution.probabilities).subspan(starts_[one[0]], tables.size));
    });
  }
}

std::vector<RareValues> Readout::rare_values(std::span<const Solution> solutions) const {
  constexpr double kSeldom = 10;   // standard errors
  constexpr double kAlike = 0.25;  // values this near the farthest, in ratio, are one event
  constexpr std::size_t kMost = 32;
  const Solution& solution = solutions[0];
  if (solution.summary.exact || !solution.summary.standard_error) return {};
  const double seldom = std::min(0.05, kSeldom * *solution.summary.standard_error);
  const auto usual_value = [](std::span<const double> values, std::span<const double> p) {
    return values[std::ranges::max_element(p) - p.begin()];
  };
  std::vector<double> usual(elements_, 0.0);  // how far the other states reach, all told
  for_each_marginal(solution, [&](std::size_t element, VarId, auto values, auto p) {
    const double centre = usual_value(values, p);
    double spread = 0;
    for (std::size_t s = 0; s < p.size(); ++s) {
      if (p[s] >= seldom) spread = std::max(spread, std::abs(values[s] - centre));
    }
    usual[element] += spread * static_cast<double>(p.size());
  });
  std::vector<RareValues> found;
  for_each_marginal(solution, [&](std::size_t element, VarId v, auto values, auto p) {
    const double centre = usual_value(values, p);
    std::vector<std::pair<double, State>> far;
    for (std::size_t s = 0; s < p.size(); ++s) {
      const double distance = std::abs(values[s] - centre);
      if (p[s] < seldom && std::isfinite(distance) && distance > usual[element])
        far.emplace_back(distance, static_cast<State>(s));
    }
    std::ranges::sort(far, std::greater{});
    const std::size_t first = found.size();
    for (const auto& [distance, state] : far) {
      if (found.size() == first || distance < kAlike * found.back().distance)
        found.push_back({v, {}, distance});
      found.back().states.push_back(state);
    }
  });
  std::ranges::stable_sort(found, std::greater{}, &RareValues::distance);
  std::set<std::pair<VarId, State>> taken;
  std::erase_if(found, [&](RareValues& rare) {
    std::erase_if(rare.states, [&](State s) { return !taken.emplace(rare.variable, s).second; });
    return rare.states.empty();
  });
  // Some of many that are alike would gain nothing.
  const double left_out = found.size() > kMost ? found[kMost].distance : 0;
  std::erase_if(found, [&](const RareValues& rare) { return kAlike * rare.distance <= left_out; });
  return found;
}

class Readout::Reader {
 public:
  Reader(const Readout& readout, std::span<const Solution> solutions,
         std::span<const RareValues> known)
      : readout_(readout),
        solutions_(solutions),
        known_(known),
        stride_(numbers_per_element(readout.question_.query)),
        means_(stride_ == 1 ? readout.elements_ : 0),
        sizes_(means_.size()) {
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
        add(source, i, scope, distribution(source, i, scope));
      });
    }
    constexpr double kRounding = 1e-14;  // what addends that cancel leave of their size
    for (std::size_t i = 0; i < means_.size(); ++i) {
      if (std::abs(means_[i]) > kRounding * sizes_[i])
        found_.numbers[i] = static_cast<double>(means_[i]);
    }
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

  // Gives the rare states their own estimates, and the others what is left. Returns the error that
  // remains.
  double merge_known(VarId variable, std::span<const double> values, std::span<const double> p,
                     const Summary& run) {
    std::vector<PointMass> rare;
    std::vector<bool> replaced(p.size());
    const double centre = std::ranges::max(outcomes_, {}, &PointMass::probability).value;
    double error = 0;
    double rest = 1;
    for (const RareValues& event : known_) {
      if (event.variable != variable) continue;
      double farthest = 0;
      for (std::size_t k = 0; k < event.states.size(); ++k) {
        const double value = values[event.states[k]];
        if (!std::isfinite(value)) continue;
        replaced[event.states[k]] = true;
        rest -= rare.emplace_back(PointMass{value, event.probabilities[k]}).probability;
        farthest = std::max(farthest, std::abs(value - centre));
      }
      error += event.error * farthest;
    }
    outcomes_.clear();
    double total = 0;
    for (std::size_t s = 0; s < p.size(); ++s) {
      if (!replaced[s] && std::isfinite(values[s]))
        total += outcomes_.emplace_back(PointMass{values[s], p[s]}).probability;
    }
    for (PointMass& outcome : outcomes_) outcome.probability /= total;
    error += error_of_mean(outcomes_, run).value_or(0);
    for (PointMass& outcome : outcomes_) outcome.probability *= std::max(rest, 0.0);
    outcomes_.insert(outcomes_.end(), rare.begin(), rare.end());
    return error;
  }

  void add(const Source& source, std::size_t instance, std::span<const VarId> scope,
           std::span<const double> p) {
    const ValueTables& tables = source.tables;
    const std::span<const double> values = tables.table(instance);
    const std::size_t element = source.first_element + tables.places[instance];
    outcomes_.resize(p.size());
    std::size_t kept = 0;
    for (std::size_t entry = 0; entry < p.size(); ++entry) {
      if (std::isfinite(values[entry])) {
        outcomes_[kept++] = {values[entry], p[entry]};
      } else if (p[entry] > 0) {
        throw tables.fault(instance, entry);
      }
    }
    outcomes_.resize(kept);
    if (!found_.errors.empty()) {
      const Summary& run =
          solutions_[source.first_task > 0 ? source.first_task + instance : 0].summary;
      const bool has_known =
          scope.size() == 1 && std::ranges::count(known_, scope[0], &RareValues::variable) > 0;
      found_.errors[element] += has_known ? merge_known(scope[0], values, p, run)
                                          : error_of_mean(outcomes_, run).value_or(0);
    }
    if (stride_ > 1) {
      describe_distribution(outcomes_, &found_.numbers[element * stride_]);
      return;
    }
    long double mean = 0;
    double size = 0;
    for (const auto [value, probability] : outcomes_) {
      mean += static_cast<long double>(probability) * value;
      size += probability * std::abs(value);
    }
    means_[element] += mean;
    sizes_[element] += size;
  }

  const Readout& readout_;
  std::span<const Solution> solutions_;
  std::span<const RareValues> known_;
  std::size_t stride_;
  std::vector<long double> means_;
  std::vector<double> sizes_;  // the means of the addends' absolute values
  Estimates found_;
  std::vector<PointMass> outcomes_;
  std::optional<JointBeliefs> beliefs_;
  JointBeliefs::Scratch scratch_;
  Buffer<double> joint_;
};

Estimates Readout::read(std::span<const Solution> solutions,
                        std::span<const RareValues> known) const {
  return Reader(*this, solutions, known).run();
}

}  // namespace sepset
