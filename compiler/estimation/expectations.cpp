#include "compiler/estimation/expectations.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/estimation/defined_sums.hpp"
#include "compiler/estimation/draws.hpp"
#include "compiler/estimation/findings.hpp"
#include "compiler/estimation/independent_sums.hpp"
#include "compiler/estimation/rare_values.hpp"
#include "compiler/evaluation/term_expression.hpp"
#include "compiler/limits.hpp"
#include "compiler/lowering/factoring.hpp"
#include "runtime/dispatch/easy_marginals.hpp"
#include "runtime/dispatch/engines.hpp"
#include "runtime/dispatch/huge_terms.hpp"
#include "runtime/dispatch/plan.hpp"
#include "runtime/dispatch/sums.hpp"
#include "runtime/engines/exact/reduction/compact.hpp"
#include "runtime/engines/gibbs/gibbs.hpp"
#include "runtime/support/memory.hpp"

namespace sepset {
namespace {

using Joints = Readout::Joints;
using QuantityList = std::vector<const Quantity*>;

constexpr double kWorkOfChains = 2e9;  // clique entries that `auto` gives to one quantity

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

// Whether its mean may be had from addends.
bool is_sum(const Quantity& quantity) {
  return std::ranges::any_of(
             quantity.elements,
             [](const Quantity::Elements& elements) {
               semantics::Arena arena;
               return !elements.term.expression->formula.constant() &&
                      (semantics::addends_of(arena, elements.term.expression->formula).size() > 1);
             }) ||
         !quantity.sums.empty();
}

class Estimator {
 public:
  Estimator(const Question& question, const Lowered& lowered)
      : query_(std::make_shared<const Query>(with_defined_sums(question))),
        question_{question.model, question.evidence, *query_, question.context},
        lowered_(lowered),
        context_(question.context),
        all_(quantities_of(*query_)),
        found_(question.query) {
    const auto* automatic = std::get_if<AutoOptions>(&question.query.engine);
    if (automatic != nullptr) effort_ = automatic->effort;
  }

  Answer answer() && {
    const Engine& engine = question_.query.engine;
    if (std::holds_alternative<AutoOptions>(engine)) {
      choose_and_run();
      if (numbers_per_element(question_.query) > 1) improve_means();
    } else if (const auto* gibbs = std::get_if<GibbsOptions>(&engine)) {
      const QuantityList rest = without_plain_arrays(engine);
      if (!rest.empty()) found_.keep(rest, estimate_by_gibbs(question_, lowered_, rest, *gibbs));
    } else {
      run_as_asked(engine);
    }
    return answer_of(question_.query, found_.gathered(all_));
  }

  std::vector<std::optional<Estimates>> exact_estimates() && {
    if (plan_base()) run_all_exactly();
    std::vector<std::optional<Estimates>> each;
    for (const Quantity* quantity : all_) {
      const Estimates* const found = found_.of(quantity);
      const bool known = found != nullptr && found->summary.exact;
      each.push_back(known ? std::optional(*found) : std::nullopt);
    }
    return each;
  }

  PlanSummary describe() && {
    const bool fits = plan_base();
    PlanSummary plan = Plan(lowered_.graph, {&base_task_, 1}, context_, {effort_}).describe();
    QuantityList left = all_;
    if (fits) {
      if (plan.reason == PlanSummary::Reason::rival_is_cheaper) {  // only for plain marginals
        plan.reason = PlanSummary::Reason::elimination_fits;
        plan.engine = JtOptions::kName;
      }
      std::erase_if(left, [&](const Quantity* one) { return independent_sum(*one).has_value(); });
      left = offer_in_halves(left, [&](Quantities group) {
        return with_exact_plan(group, [&](const Readout&, const Elimination& planned) {
          if (planned.cost().entries > plan.cost.entries) plan.cost = planned.cost();
        });
      });
    } else {
      std::erase_if(left, is_large_and_plain);
    }
    if (left.empty()) return plan;
    const Method method = method_for(left, fits);
    const auto tabled = [&] { return readout_for(left, method); };
    if (method == Method::exact_draws) {
      plan.reason = PlanSummary::Reason::only_draws_fit;
      plan.engine = JtOptions::kName;
    } else if (method == Method::gibbs) {
      plan.engine = GibbsOptions::kName;
    } else if (const std::optional<Readout> readout = if_possible(context_, tabled)) {
      plan = Plan(readout->graph(), readout->tasks().first(1), context_, {effort_}).describe();
    } else {
      plan.engine = draws_fit(left) ? JtOptions::kName : GibbsOptions::kName;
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
    const auto solve = [readout, solver, query = query_](std::span<const State> row,
                                                         const std::vector<bool>&) {
      return answer_of(*query, reporting_faults([&] { return readout->read(solver.solve(row)); }));
    };
    return RowPlan{solve, cost->bytes};
  }

 private:
  // How `auto` starts on what is not exact.
  enum class Method : std::uint8_t { exact_draws, helpers, beliefs, gibbs };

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
    return std::holds_alternative<AutoOptions>(engine)
               ? estimate_with_rare_values(readout, solutions, effort_, context_)
               : readout.read(solutions);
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
      found_.keep(group, replicated ? estimate_by_replicates(readout, *importance, context_)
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
      found_.keep(arrays, solve_and_read(Readout(question_, lowered_, arrays, {}), engine));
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
      found_.keep(group, readout.read(mark_rounded(planned.solve(context_), readout.graph(),
                                                   readout.tasks(), context_)));
    });
  }

  [[nodiscard]] std::optional<IndependentSum> independent_sum(const Quantity& quantity) const {
    if (numbers_per_element(question_.query) == 1 || !is_sum(quantity)) return std::nullopt;
    return if_possible(context_, [&] { return IndependentSum::of(question_, lowered_, quantity); })
        .value_or(std::nullopt);
  }

  // After plan_base() has said yes. Returns the quantities that are not affordable.
  QuantityList run_all_exactly() {
    constexpr double kStepsPerEntry = 5;  // of a convolution, in the time of a clique's entry
    std::vector<Solution> marginals;
    QuantityList rest = all_;
    std::erase_if(rest, [&](const Quantity* quantity) {
      const std::optional<IndependentSum> sum = independent_sum(*quantity);
      if (!sum) return false;
      const auto attempt = [&] {
        if (marginals.empty()) {
          marginals =
              mark_rounded(base_->solve(context_), lowered_.graph, {&base_task_, 1}, context_);
        }
        const std::optional<Estimates> found = sum->summarize(
            base_task_.targets, marginals[0], kStepsPerEntry * allowance(1), context_);
        if (found) found_.keep({&quantity, 1}, *found);
        return found.has_value();
      };
      return if_possible(context_, attempt).value_or(false);
    });
    return offer_in_halves(rest, [&](Quantities group) { return run_exactly(group); });
  }

  // As on an image, where `auto` trusts belief propagation. A network may have rare states, and
  // counts only if it is too large for anything else.
  [[nodiscard]] bool stays_local() const {
    Task task = base_task_;
    if (std::ranges::any_of(lowered_.graph.groups, &FactorGroup::conditional))
      task.kind = Task::Kind::joint;
    return choose_for_sums(lowered_.graph, task, effort_, context_) != ImportanceOptions::kName;
  }

  [[nodiscard]] bool draws_fit(Quantities group) const {
    const Task task{.kind = Task::Kind::sample,
                    .targets = variables_in_graph(question_, lowered_, group)};
    return if_possible(context_,
                       [&] { return estimate_exact(lowered_.graph, {&task, 1}, context_).fits; })
        .value_or(false);
  }

  // Past the exact limit, a condition goes the way of its probability.
  [[nodiscard]] Method method_for(Quantities group, bool marginals_fit) const {
    const bool conditions = std::ranges::all_of(group, &Quantity::is_condition);
    if (marginals_fit || (!conditions && draws_fit(group))) return Method::exact_draws;
    if (!stays_local()) return Method::helpers;
    if (samples_briefly(lowered_.graph, effort_, context_)) return Method::gibbs;
    if (!gibbs_moves_clusters(lowered_.graph, context_)) return Method::beliefs;
    // Near and past the critical coupling, BP misjudges pairs even where each marginal is right.
    const auto joints = [&] { return readout_for(group, Method::beliefs).reads_joints(); };
    return if_possible(context_, joints).value_or(true) ? Method::gibbs : Method::beliefs;
  }

  // Throws NoAnswer (too_large) if the helpers would leave too little work to sample with.
  [[nodiscard]] Readout readout_for(Quantities group, Method method) const {
    constexpr double kMostAdded = 1e7;
    if (method == Method::beliefs) return {question_, lowered_, group, {Joints::beliefs}};
    Readout readout(question_, lowered_, group, {.chains = true});
    if (exact::table_entries(readout.graph()) > exact::table_entries(lowered_.graph) + kMostAdded)
      throw NoAnswer(NoAnswer::Reason::too_large, "the partial sums have too many values");
    return readout;
  }

  void choose_and_run() {
    const bool fits = plan_base();
    QuantityList left = fits ? run_all_exactly() : without_plain_arrays(AutoOptions{effort_});
    base_.reset();
    if (left.empty()) return;
    const Method method = method_for(left, fits);
    if (method == Method::helpers) {
      QuantityList doubtful;
      left =
          offer_in_halves(left, [&](Quantities group) { return run_on_helpers(group, doubtful); });
      if (!doubtful.empty()) try_draws(doubtful);
    }
    if (left.empty() || (method == Method::beliefs && run_on_beliefs(left))) return;
    found_.keep(left, draw(left, method == Method::exact_draws));
  }

  [[nodiscard]] Estimates draw(Quantities group, bool exactly) const {
    std::optional<Estimates> found;
    if (exactly || draws_fit(group)) {
      found = if_possible(
          context_, [&] { return estimate_by_exact_draws(question_, lowered_, group, effort_); });
    }
    return found ? std::move(*found) : estimate_by_gibbs(question_, lowered_, group, effort_);
  }

  // A sum's error is only bounded by those of its addends, so it is `doubtful`.
  bool run_on_helpers(Quantities group, QuantityList& doubtful) {
    const auto attempt = [&] {
      const Readout readout = readout_for(group, Method::helpers);
      const Estimates found = solve_and_read(readout, AutoOptions{effort_});
      found_.keep(group, found);
      if (!found.summary.exact && !found.summary.stopped &&
          (readout.adds_up() || found.summary.unsettled() || found.errors.empty()))
        doubtful.insert(doubtful.end(), group.begin(), group.end());
      return true;
    };
    return if_possible(context_, attempt).has_value();
  }

  void try_draws(Quantities group) {
    try {
      found_.keep_if_better(group, draw(group, false));
    } catch (const NoAnswer& error) {
      if (error.reason() == NoAnswer::Reason::impossible) throw;
    }
  }

  bool run_on_beliefs(Quantities group) {
    const std::optional<Estimates> found = if_possible(context_, [&] {
      return solve_and_read(readout_for(group, Method::beliefs), AutoOptions{effort_});
    });
    if (!found || (found->summary.sampled && !found->summary.stopped)) return false;
    found_.keep(group, *found);
    return true;
  }

  // A mean may add up where its summary does not.
  void improve_means() {
    Query means = question_.query;
    means.kind = Query::Kind::mean;
    std::erase_if(means.quantities, [&](const std::shared_ptr<const Quantity>& quantity) {
      const Summary& run = found_.of(quantity.get())->summary;
      return run.exact || run.stopped || !is_sum(*quantity);
    });
    if (means.quantities.empty()) return;
    Estimator other({question_.model, question_.evidence, means, context_}, lowered_);
    try {
      other.run_without_draws();
    } catch (const NoAnswer& error) {
      if (error.reason() == NoAnswer::Reason::impossible) throw;
    }
    found_.adopt_means(other.found_, quantities_of(means), other.all_);
  }

  void run_without_draws() {
    QuantityList doubtful;
    if (plan_base()) {
      offer_in_halves(all_, [&](Quantities group) { return run_exactly(group); });
    } else if (method_for(all_, false) == Method::helpers) {
      offer_in_halves(all_, [&](Quantities group) { return run_on_helpers(group, doubtful); });
    }
  }

  std::shared_ptr<const Query> query_;
  Question question_;
  const Lowered& lowered_;
  const Context& context_;
  QuantityList all_;
  Findings found_;
  double effort_ = 1;
  Task base_task_;
  std::optional<Elimination> base_;
  double base_entries_ = 0;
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

std::vector<std::optional<Estimates>> exact_estimates(const Question& question,
                                                      const Lowered& lowered) {
  return reporting_faults([&] { return Estimator(question, lowered).exact_estimates(); });
}

}  // namespace sepset
