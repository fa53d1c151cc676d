#include "compiler/estimation/expectations.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "compiler/estimation/draws.hpp"
#include "compiler/limits.hpp"
#include "runtime/dispatch/combine.hpp"
#include "runtime/dispatch/engines.hpp"
#include "runtime/dispatch/huge_terms.hpp"
#include "runtime/dispatch/plan.hpp"
#include "runtime/dispatch/sums.hpp"
#include "runtime/support/memory.hpp"

namespace sepset {
namespace {

using Joints = Readout::Joints;
using QuantityList = std::vector<const Quantity*>;

constexpr double kWorkOfChains = 2e9;   // clique entries that `auto` gives to one quantity
constexpr double kBriefSampling = 5e8;  // in about nanoseconds

QuantityList quantities_of(const Query& query) {
  QuantityList all;
  all.reserve(query.quantities.size());
  for (const std::shared_ptr<const Quantity>& quantity : query.quantities)
    all.push_back(quantity.get());
  return all;
}

template <class Work>
auto reporting_faults(Work work) {
  try {
    return work();
  } catch (const semantics::Error& error) {
    throw InputError(error.diagnostic);
  }
}

// No value if the work is too large, or not for its engine.
template <class Work>
auto if_possible(const Context& context, Work work) -> std::optional<decltype(work())> {
  try {
    return within_limit(context, work);
  } catch (const NoAnswer& error) {
    using enum NoAnswer::Reason;
    if (error.reason() != too_large && error.reason() != unsupported) throw;
    return std::nullopt;
  }
}

// Offers all the quantities to `take`, and then each half of any that it turns down. Returns those
// that it turns down alone.
QuantityList offer_in_halves(Quantities group, FunctionRef<bool(Quantities)> take) {
  if (group.empty() || take(group)) return {};
  if (group.size() == 1) return {group[0]};
  QuantityList left = offer_in_halves(group.first(group.size() / 2), take);
  std::ranges::copy(offer_in_halves(group.subspan(group.size() / 2), take),
                    std::back_inserter(left));
  return left;
}

// An array with one variable to each element. Its marginals do for it, and its draws are too many.
bool is_large_and_plain(const Quantity* quantity) {
  constexpr std::size_t kLargeArray = 256;
  return quantity->size() > kLargeArray && quantity->sums.empty() &&
         std::ranges::all_of(quantity->elements, [](const Quantity::Elements& elements) {
           return elements.term.scope.size() <= 1;
         });
}

class Estimator {
 public:
  Estimator(const Question& question, const Lowered& lowered)
      : question_(question),
        lowered_(lowered),
        context_(question.context),
        all_(quantities_of(question.query)) {
    const auto* automatic = std::get_if<AutoOptions>(&question.query.engine);
    if (automatic != nullptr) effort_ = automatic->effort;
  }

  Answer answer() && {
    const Engine& engine = question_.query.engine;
    if (std::holds_alternative<AutoOptions>(engine)) {
      choose_and_run();
    } else if (const auto* gibbs = std::get_if<GibbsOptions>(&engine)) {
      const QuantityList rest = without_plain_arrays(engine);
      if (!rest.empty()) keep(rest, estimate_by_gibbs(question_, lowered_, rest, *gibbs));
    } else {
      run_as_asked(engine);
    }
    return gathered();
  }

  std::vector<std::optional<double>> exact_means() && {
    if (plan_base()) offer_in_halves(all_, [&](Quantities group) { return run_exactly(group); });
    std::vector<std::optional<double>> means;
    for (const Quantity* quantity : all_) {
      const auto found = found_.find(quantity);
      const bool known = found != found_.end() && summary_->exact;
      means.push_back(known ? std::optional(found->second.numbers[0]) : std::nullopt);
    }
    return means;
  }

  PlanSummary describe() && {
    const bool fits = plan_base();
    PlanSummary plan = Plan(lowered_.graph, {&base_task_, 1}, context_, {effort_}).describe();
    if (fits) {
      const QuantityList left = offer_in_halves(all_, [&](Quantities group) {
        return with_exact_plan(group, [&](const Readout&, const Elimination& planned) {
          if (planned.cost().entries > plan.cost.entries) plan.cost = planned.cost();
        });
      });
      if (!left.empty()) plan.reason = PlanSummary::Reason::only_draws_fit;
    } else if (!std::ranges::all_of(all_, is_large_and_plain)) {
      const bool local = stays_local();
      const auto tabled = [&] {
        return Readout(question_, lowered_, all_, {local ? Joints::beliefs : Joints::helpers});
      };
      if ((local && samples_briefly()) || !if_possible(context_, tabled))
        plan.engine = GibbsOptions::kName;
    }
    return plan;
  }

  std::optional<RowPlan> plan_rows(std::span<const VarId> observable) && {
    if (!plan_base()) return std::nullopt;
    base_.reset();
    const auto readout = std::make_shared<const Readout>(question_, lowered_, all_,
                                                         Readout::Options{.chains = true});
    if (readout->tasks().size() > 1) return std::nullopt;
    const std::optional<ExactCost> cost =
        price_shared_tree(readout->graph(), readout->tasks()[0], context_);
    if (!cost || cost->entries > allowance(all_.size())) return std::nullopt;
    const BatchSolver solver(readout->graph(), observable, readout->tasks(), context_);
    const auto solve = [readout, solver, &query = question_.query](std::span<const State> row,
                                                                   const std::vector<bool>&) {
      return answer_of(query, reporting_faults([&] { return readout->read(solver.solve(row)); }));
    };
    return RowPlan{solve, cost->bytes};
  }

 private:
  static Answer answer_of(const Query& query, Estimates found) {
    found.summary.standard_error.reset();
    if (!found.errors.empty()) found.summary.standard_error = std::ranges::max(found.errors);
    return {.name = query.name,
            .kind = query.kind,
            .summary = found.summary,
            .quantities = query.quantities,
            .numbers = std::move(found.numbers),
            .errors = std::move(found.errors)};
  }

  void keep(Quantities group, const Estimates& found) {
    summary_ = summary_ ? combine_summaries(*summary_, found.summary) : found.summary;
    const std::size_t stride = numbers_per_element(question_.query);
    std::size_t first = 0;
    for (const Quantity* quantity : group) {
      const std::size_t end = first + quantity->size();
      Estimates& own = found_[quantity] = {found.summary};
      own.numbers.assign(found.numbers.begin() + first * stride,
                         found.numbers.begin() + end * stride);
      if (!found.errors.empty())
        own.errors.assign(found.errors.begin() + first, found.errors.begin() + end);
      first = end;
    }
  }

  // An error of 0 would claim too much of an approximation that states none.
  Answer gathered() {
    Estimates all{*summary_};
    bool has_errors = !summary_->exact;
    for (const Quantity* quantity : all_) {
      Estimates own = std::move(found_.at(quantity));
      all.numbers.insert(all.numbers.end(), own.numbers.begin(), own.numbers.end());
      has_errors = has_errors && (own.summary.exact || own.errors.size() == quantity->size());
      if (!has_errors) continue;
      own.errors.resize(quantity->size(), 0.0);
      all.errors.insert(all.errors.end(), own.errors.begin(), own.errors.end());
    }
    if (!has_errors) all.errors.clear();
    return answer_of(question_.query, std::move(all));
  }

  [[nodiscard]] Estimates solve_and_read(const Readout& readout, const Engine& engine) const {
    for (const Task& task : readout.tasks()) {
      if (can_answer(engine, task.kind)) continue;
      throw NoAnswer(NoAnswer::Reason::unsupported,
                     fmt::format("{} cannot answer an expression with so many values; use {} or {}",
                                 about(engine).name, AutoOptions::kName, GibbsOptions::kName));
    }
    if (about(engine).family == EngineInfo::Family::exact) {
      return readout.read(solve(readout.graph(), readout.tasks(), engine, context_));
    }
    std::vector<Solution> solutions;
    for (const Task& task : readout.tasks()) {
      solutions.push_back(std::move(solve(readout.graph(), {&task, 1}, engine, context_).front()));
    }
    return readout.read(solutions);
  }

  void run_as_asked(const Engine& engine) {
    const auto* importance = std::get_if<ImportanceOptions>(&engine);
    const bool exact = about(engine).family == EngineInfo::Family::exact;
    Readout::Options options{.chains = exact || importance != nullptr};
    if (exact) options.most_entries = limits::kTableEntries / 4.0;
    if (std::holds_alternative<EnumerateOptions>(engine)) {
      options.joints = Joints::tasks;  // a helper would multiply the states to visit
      options.chains = false;
    }
    if (std::holds_alternative<BpOptions>(engine)) options.joints = Joints::beliefs;
    if (std::holds_alternative<MeanFieldOptions>(engine)) options.joints = Joints::independent;
    const auto run = [&](Quantities group) {
      const Readout readout(question_, lowered_, group, options);
      const bool replicated = importance != nullptr && readout.adds_up();
      keep(group, replicated ? estimate_by_replicates(readout, *importance, context_)
                             : solve_and_read(readout, engine));
      return true;
    };
    offer_in_halves(all_, [&](Quantities group) {
      if (!exact || group.size() == 1) return run(group);
      return if_possible(context_, [&] { return run(group); }).has_value();
    });
  }

  // Answers the large plain arrays, and returns the other quantities.
  QuantityList without_plain_arrays(const Engine& engine) {
    QuantityList arrays;
    QuantityList rest;
    for (const Quantity* quantity : all_) {
      (is_large_and_plain(quantity) ? arrays : rest).push_back(quantity);
    }
    if (!arrays.empty()) {
      keep(arrays, solve_and_read(Readout(question_, lowered_, arrays, {}), engine));
    }
    return rest;
  }

  // Whether the marginals of the quantities' variables can be exact.
  bool plan_base() {
    for_each_variable(variables_in_graph(question_, lowered_, all_),
                      [&](VarId v) { append_variable(base_task_.targets, v); });
    base_ = if_possible(context_,
                        [&] { return Elimination(lowered_.graph, {&base_task_, 1}, context_); });
    if (base_ && !base_->cost().fits) base_.reset();
    if (base_) base_entries_ = base_->cost().entries;
    return base_.has_value();
  }

  // Helpers of several quantities may widen the tree far more than each does alone.
  [[nodiscard]] double allowance(std::size_t quantities) const {
    constexpr double kTimesBase = 8;
    constexpr double kNegligible = 1e7;
    return kTimesBase * base_entries_ * static_cast<double>(quantities) +
           (quantities == 1 ? kWorkOfChains * effort_ : kNegligible);
  }

  // False if exact elimination is not affordable.
  bool with_exact_plan(Quantities group,
                       FunctionRef<void(const Readout&, const Elimination&)> use) {
    const auto attempt = [&] {
      const Readout readout(question_, lowered_, group, {.chains = true});
      if (!std::ranges::equal(readout.tasks(), std::span(&base_task_, 1))) base_.reset();
      const Elimination planned =
          base_ ? *base_ : Elimination(readout.graph(), readout.tasks(), context_);
      if (!planned.cost().fits || planned.cost().entries > allowance(group.size())) return false;
      use(readout, planned);
      return true;
    };
    return if_possible(context_, attempt).value_or(false);
  }

  bool run_exactly(Quantities group) {
    return with_exact_plan(group, [&](const Readout& readout, const Elimination& planned) {
      keep(group, readout.read(mark_rounded(planned.solve(context_), readout.graph(),
                                            readout.tasks(), context_)));
    });
  }

  // As on an image, where `auto` trusts belief propagation and checks nothing.
  [[nodiscard]] bool stays_local() const {
    return choose_for_sums(lowered_.graph, base_task_, effort_, context_) !=
           ImportanceOptions::kName;
  }
  [[nodiscard]] bool samples_briefly() const {
    return work_of_gibbs(lowered_.graph, context_) <= kBriefSampling * effort_;
  }

  void choose_and_run() {
    QuantityList left;
    if (plan_base()) {
      left = offer_in_halves(all_, [&](Quantities group) { return run_exactly(group); });
      base_.reset();
      if (left.empty()) return;
      const std::optional<Estimates> drawn = if_possible(
          context_, [&] { return estimate_by_exact_draws(question_, lowered_, left, effort_); });
      if (drawn) keep(left, *drawn);
      if (drawn) return;
    } else {
      left = without_plain_arrays(AutoOptions{effort_});
      if (left.empty()) return;
      if (!stays_local()) {
        left = offer_in_halves(left, [&](Quantities group) { return run_on_helpers(group); });
      } else if (!samples_briefly() && run_on_beliefs(left)) {
        return;
      }
    }
    if (!left.empty()) keep(left, estimate_by_gibbs(question_, lowered_, left, effort_));
  }

  [[nodiscard]] std::optional<Estimates> approximate(Quantities group, Joints joints,
                                                     bool& adds_up) const {
    return if_possible(context_, [&] {
      const Readout readout(question_, lowered_, group, {joints});
      adds_up = readout.adds_up();
      return solve_and_read(readout, AutoOptions{effort_});
    });
  }

  // Only draws of a whole sum tell its error well, so they go first if their chains settle.
  bool run_on_helpers(Quantities group) {
    bool adds_up = false;
    std::optional<Estimates> found = approximate(group, Joints::helpers, adds_up);
    if (found && adds_up && !found->summary.exact && !found->summary.stopped) {
      try {
        Estimates drawn = estimate_by_gibbs(question_, lowered_, group, effort_);
        if (!drawn.summary.unsettled()) found = std::move(drawn);
      } catch (const NoAnswer& error) {
        if (error.reason() == NoAnswer::Reason::impossible) throw;
      }
    }
    if (found) keep(group, *found);
    return found.has_value();
  }

  bool run_on_beliefs(Quantities group) {
    bool adds_up = false;
    const std::optional<Estimates> found = approximate(group, Joints::beliefs, adds_up);
    if (!found || (found->summary.sampled && !found->summary.stopped)) return false;
    keep(group, *found);
    return true;
  }

  Question question_;
  const Lowered& lowered_;
  const Context& context_;
  QuantityList all_;
  double effort_ = 1;
  Task base_task_;
  std::optional<Elimination> base_;
  double base_entries_ = 0;
  std::map<const Quantity*, Estimates> found_;
  std::optional<Summary> summary_;
};

}  // namespace

Answer answer_quantities(const Question& question, const Lowered& lowered) {
  return reporting_faults([&] { return Estimator(question, lowered).answer(); });
}

std::optional<RowPlan> plan_quantities(const Question& question, const Lowered& lowered,
                                       std::span<const VarId> observable) {
  return reporting_faults([&] { return Estimator(question, lowered).plan_rows(observable); });
}

PlanSummary describe_quantities(const Question& question, const Lowered& lowered) {
  return reporting_faults([&] { return Estimator(question, lowered).describe(); });
}

std::vector<std::optional<double>> exact_means(const Question& question, const Lowered& lowered) {
  return reporting_faults([&] { return Estimator(question, lowered).exact_means(); });
}

}  // namespace sepset
