#include "runtime/engines/importance/portfolio.hpp"

#include <algorithm>

#include "runtime/engines/conditioning/counter.hpp"
#include "runtime/engines/search/search.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::importance {
namespace {

using Rule = exact::Propagation::Rule;

constexpr double kBriefShare = 1.0 / 64;
constexpr double kSecondShare = 0.4;
constexpr double kFar = 10;        // in ln Z: a ratio that the draws could miss
constexpr double kDeviations = 3;  // of a difference that is taken for real

}  // namespace

Budget Budget::times(double effort) const {
  const double root = std::sqrt(effort);
  return {options, work * effort, log_z_error / root, cell_error / root, offers_beliefs};
}

Portfolio::Portfolio(const exact::Compact& problem, std::span<const Index> order,
                     const Budget& budget, const Context& context)
    : problem_(problem),
      model_(problem.model()),
      order_(order),
      budget_(budget),
      context_(context),
      left_(budget.work),
      random_(context.seed) {}

std::optional<Estimate> Portfolio::sample(Method method, double work,
                                          std::optional<std::size_t> count) {
  const Random random(random_.bits());
  if (method == kAnnealing) return annealing_->estimate(work, random);
  if (method == kWeighting) return weighting_->estimate(work, random);
  if (method != kSearch) return proposals_[method]->estimate(work, count, random, context_);
  constexpr std::size_t kSearches = 8;
  Context each = context_;
  each.memory_bytes -= static_cast<std::size_t>(memory_left(context_) * (1 - 1.0 / kSearches));
  const auto search = [&](Random own) {
    return conditioning::sample_models(*formula_, work / kSearches, own, each)
        .value_or(Replicate{});
  };
  std::optional<Estimate> estimate = replicate({.groups = kSearches, .looks = 16},
                                               problem_.cells().size, random, search, context_);
  if (estimate) estimate->work = work;
  return estimate;
}

void Portfolio::run(Method method, double work, std::optional<std::size_t> count) {
  if (context_.should_stop()) return;
  std::optional<Estimate> estimate;
  attempt([&] { estimate = sample(method, work, count); });
  left_ -= estimate ? estimate->work : work / 2;
  std::optional<Estimate>& latest = estimates_[method];
  if (!estimate || (estimate->stopped && latest && latest->log_z_error < estimate->log_z_error))
    return;
  // By Markov's inequality, an unbiased estimate is seldom e^3 times too high.
  likely_floor_ =
      std::max(likely_floor_, estimate->log_z - kDeviations * std::min(1.0, estimate->log_z_error));
  latest = std::move(estimate);
}

// How far the other estimates show this one to be too low, beyond its own error.
double Portfolio::shortfall(const Estimate& estimate) const {
  constexpr double kRounding = 1e-9;
  const double gap = likely_floor_ - estimate.log_z;
  return gap > kDeviations * estimate.log_z_error + kRounding * (1 + std::abs(likely_floor_)) ? gap
                                                                                              : 0;
}

double Portfolio::needed_work(const Estimate& estimate) const {
  const double ratio = estimate.cells.empty() ? estimate.log_z_error / budget_.log_z_error
                                              : estimate.cell_error / budget_.cell_error;
  return estimate.work * ratio * ratio;
}

bool Portfolio::does_well(Method method) const {
  const std::optional<Estimate>& estimate = estimates_[method];
  // Draws near the mode never reach the states that it forbids.
  if (method == kNearMode && model_.has_zeros) return false;
  return estimate && estimate->balanced && shortfall(*estimate) == 0;
}

std::optional<Portfolio::Method> Portfolio::best() const {
  // How much quicker a sampler must be that may hold to one mode.
  const bool safe_will_do =
      does_well(kMiniBuckets) && needed_work(*estimates_[kMiniBuckets]) < left_;
  const double risk = safe_will_do ? 30 : 3;
  std::optional<Method> chosen;
  std::pair<bool, double> least;
  for (const Method method : {kMiniBuckets, kAnnealing, kWeighting, kBeliefs, kNearMode, kSearch}) {
    if (!estimates_[method]) continue;
    const bool narrow = method == kBeliefs || method == kNearMode;
    const double work = needed_work(*estimates_[method]) * (narrow ? risk : 1);
    const std::pair rank(!does_well(method), does_well(method) ? work : -estimates_[method]->log_z);
    if (chosen && !(rank < least)) continue;
    chosen = method;
    least = rank;
  }
  return chosen;
}

void Portfolio::propose(Method method, double work) {
  constexpr std::size_t kIterations = 10;
  const Rule rule = method == kMiniBuckets ? Rule::bound
                    : method == kBeliefs   ? Rule::estimate
                                           : Rule::near_mode;
  if (proposals_[method] && work < kIterations * proposals_[method]->work()) return;
  attempt([&] {
    proposals_[method].reset();
    exact::JoinGraph graph = choose_join_graph(model_.shape, order_, budget_.options.width,
                                               work / kIterations, context_);
    // On a large model even the narrowest graph takes more than its share.
    const double affordable = std::max(work, budget_.work / 8) / graph.work();
    const auto iterations = static_cast<std::size_t>(
        method == kNearMode ? 0 : std::clamp<double>(affordable, 2, kIterations));
    left_ -= static_cast<double>(iterations + 1) * graph.work();
    const Proposal& made = proposals_[method].emplace(model_, problem_.cells(), std::move(graph),
                                                      rule, iterations, context_, mode_);
    if (method == kMiniBuckets) upper_bound_ = std::min(upper_bound_, made.least_value());
    if (method == kNearMode) lower_bound_ = made.least_value();
    likely_floor_ = std::max(likely_floor_, lower_bound_);
    exact_ = method == kMiniBuckets && made.is_exact() && !problem_.cells().joint;
    if (exact_ || (method == kBeliefs && budget_.offers_beliefs)) beliefs_ = made.beliefs();
  });
}

// In sixths of the work: two for each proposal, half to make it and half to try it; two to anneal;
// and one more for a network's own draws.
void Portfolio::try_all(double work) {
  const exact::Cells& cells = problem_.cells();
  const bool second = std::exchange(tried_, true);
  propose(kMiniBuckets, work / 6);
  if (exact_) return;
  if (proposals_[kMiniBuckets]) run(kMiniBuckets, work / 6);
  const bool settled =
      second && does_well(kMiniBuckets) && needed_work(*estimates_[kMiniBuckets]) < 4 * left_;
  if (!settled || (budget_.offers_beliefs && cells.size > 0 && !cells.joint))
    propose(kBeliefs, work / 6);
  if (!settled && proposals_[kBeliefs]) run(kBeliefs, work / 6);
  const bool untried = !second && LikelihoodWeighting::suits(model_);
  if (untried) attempt([&] { weighting_.emplace(model_, cells, context_); });
  if (weighting_ && !settled && (untried || estimates_[kWeighting])) run(kWeighting, work / 6);
  // Annealing is the check that shares nothing with the proposals, so it gets a trial in any case.
  if (settled && estimates_[kAnnealing]) return;
  if (!annealing_) attempt([&] { annealing_.emplace(model_, cells, order_, context_); });
  if (annealing_ && annealing_->least_work() <= work) {
    run(kAnnealing, std::max(annealing_->least_work(), work / (settled ? 12 : 3)));
  }
}

// Samplers can all freeze into the same wrong mode. One heavier state shows that.
void Portfolio::try_near_mode(double work) {
  left_ -= work / 2;
  attempt([&] {
    context_.throw_if_stopped();
    Solution found = search_from(model_.to_graph(), {}, work / 2 / kSearchWork, context_);
    heaviest_ = std::min(heaviest_, -found.lower_bound.value_or(-kInfinity));
    mode_ = std::move(found.states);
  });
  if (mode_.empty()) return;
  propose(kNearMode, work);
  if (proposals_[kNearMode]) run(kNearMode, work / 4);
}

// Terms of three variables or more, or on three states or more, can hide a heavy state with no
// slope toward it, as parity checks do. Only a bound rules that out.
void Portfolio::bound_heaviest_state(double log_z) {
  constexpr std::size_t kIterations = 20;
  bool spins = true;  // every table is 2 x 2 at most
  for (Index f = 0; f < model_.shape.edges.size(); ++f)
    spins = spins && (model_.shape.edges[f].size() == 1 || model_.table(f).size() == 4);
  if (spins || upper_bound_ < log_z + kFar) return;
  heaviest_ = std::min(upper_bound_, model_.constant);
  // On a large model even the narrowest graph takes more than either share.
  double allowed = budget_.work / 4;
  for (const double share : {kBriefShare / 8, 4 * kBriefShare}) {
    if (!may_hide_a_state(log_z) || allowed <= 0) return;
    attempt([&] {
      const exact::JoinGraph graph = choose_join_graph(
          model_.shape, order_, std::nullopt, share * budget_.work / kIterations, context_);
      exact::Propagation bound(model_, graph, Rule::maximum, context_);
      double damping = 0;
      for (std::size_t i = 0; i < kIterations && allowed > 0 && may_hide_a_state(log_z); ++i) {
        context_.throw_if_stopped();
        bound.tighten(damping);
        left_ -= graph.work();
        allowed -= graph.work();
        heaviest_ = std::min(heaviest_, bound.value());
      }
    });
  }
}

bool Portfolio::try_briefly() {
  try_all(kBriefShare * budget_.work);
  const std::optional<Method> method = best();
  return exact_ || (method && does_well(*method));
}

bool Portfolio::try_again() {
  if (!best()) return false;
  try_all(kSecondShare / 2 * left_);
  tried_again_ = true;
  const std::optional<Method> method = best();
  return exact_ || (does_well(*method) && missed_by(*method));
}

// Where couplings are weak, beliefs are far nearer than any sample, and a rough check will do.
bool Portfolio::confirms_beliefs() {
  constexpr double kSaving = 25;
  const auto agrees = [&] {
    return does_well(kMiniBuckets) && distance_if_borne_out(beliefs_, *estimates_[kMiniBuckets]);
  };
  if (!proposals_[kMiniBuckets] || !estimates_[kAnnealing] || !agrees()) return false;
  const double work = needed_work(*estimates_[kMiniBuckets]) / kSaving;
  if (work > kSecondShare * left_) return false;
  if (work > estimates_[kMiniBuckets]->work) run(kMiniBuckets, work);
  return agrees();
}

std::optional<Solution> Portfolio::finish() {
  constexpr double kMargin = 1.3;
  if (!tried_) try_briefly();
  if (!exact_ && confirms_beliefs()) return solution_of(kMiniBuckets);
  std::optional<Method> method = best();
  const auto is_cheap = [&] {
    return does_well(kMiniBuckets) && estimates_[kAnnealing] &&
           needed_work(*estimates_[*method]) < kSecondShare * left_;
  };
  if (!exact_ && !tried_again_ && !is_cheap()) {
    const bool all_died = !method && model_.has_zeros;
    try_all((all_died ? kSecondShare / 4 : kSecondShare) * left_);
    method = best();
  }
  if (exact_) {
    return Solution{.summary = {.engine = GbpOptions::kName, .exact = true},
                    .probabilities = problem_.probabilities(beliefs_),
                    .log_z = upper_bound_};
  }
  const double so_far = method ? estimates_[*method]->log_z : kInfinity;
  bound_heaviest_state(so_far);
  if (!does_well(kMiniBuckets) || may_hide_a_state(so_far)) {
    try_near_mode(kSecondShare * left_);
    method = best();
  }
  if (model_.has_zeros && !(method && does_well(*method) && missed_by(*method))) {
    formula_ = conditioning::encode(model_, problem_.cells(), left_, context_);
    if (formula_) run(kSearch, method && method != kNearMode ? left_ / 3 : left_);
    method = best();
  }
  if (!method) return std::nullopt;
  // A new run, since the best of several trials is likely to be a lucky one.
  const Estimate& trial = *estimates_[*method];
  const double needed = does_well(*method) ? kMargin * needed_work(trial) : kInfinity;
  const bool can_run =
      *method == kAnnealing || *method == kWeighting || *method == kSearch || proposals_[*method];
  if (can_run && budget_.options.count) {
    const double per_draw =
        proposals_[kMiniBuckets] ? proposals_[kMiniBuckets]->particles().work() : 0;
    const double work = per_draw * static_cast<double>(*budget_.options.count);
    run(*method, std::max({trial.work, left_, work}), budget_.options.count);
  } else if (can_run && left_ > trial.work) {
    run(*method, std::clamp(needed, trial.work, left_));
  }
  const bool holds = shortfall(*estimates_[*method]) == 0;
  return solution_of(holds ? *method : best().value_or(*method));
}

// In ln Z, what a sampler may have missed that its own spread does not show. One that may hold to
// one mode is only as good as a check by one that does not. No value if there is none.
std::optional<double> Portfolio::missed_by(Method method) const {
  const Estimate& estimate = *estimates_[method];
  if (method == kSearch) return std::nullopt;  // its weights have too heavy a tail to judge
  if (method != kBeliefs && method != kNearMode) return shortfall(estimate);
  std::optional<double> missed;
  double least_error = kInfinity;
  for (const Method other : {kMiniBuckets, kAnnealing, kWeighting}) {
    if (!does_well(other) || estimates_[other]->log_z_error >= least_error) continue;
    least_error = estimates_[other]->log_z_error;
    missed = std::max(
        {shortfall(estimate), least_error / 3, (estimates_[other]->log_z - estimate.log_z) / 2});
  }
  return missed;
}

Solution Portfolio::solution_of(Method method) const {
  const Estimate& estimate = *estimates_[method];
  constexpr double kSwamping = -1e20;  // a run that met such a term has lost its other weights
  const bool swamped = std::ranges::any_of(
      model_.logs, [](double log) { return log < kSwamping && log > -kInfinity; });
  // A network's own draws lean toward no wrong mode, and reach its rare causes.
  const bool hidden = may_hide_a_state(estimate.log_z) && !does_well(kWeighting);
  const bool trusted = !swamped && !hidden && does_well(method) && missed_by(method);
  // Otherwise a mode of like weight may have gone unseen by every run.
  const double missed = std::max(missed_by(method).value_or(0), trusted ? 0.0 : 1.0);
  Solution solution{.summary = {.engine = ImportanceOptions::kName,
                                .stopped = context_.should_stop(),
                                .sampled = true,
                                .converged = trusted && !context_.should_stop()},
                    .log_z = std::max(lower_bound_, std::min(estimate.log_z, upper_bound_))};
  if (problem_.cells().size == 0) {
    constexpr double kRounding = 1e-12;
    solution.probabilities = problem_.probabilities({});
    if (lower_bound_ > -kInfinity) solution.lower_bound = lower_bound_;
    if (upper_bound_ < kInfinity) solution.upper_bound = std::max(lower_bound_, upper_bound_);
    // An error that is no more than a guess gives way to bounds.
    if (!trusted && solution.lower_bound && solution.upper_bound) return solution;
    solution.summary.standard_error = std::max(std::hypot(estimate.log_z_error, missed),
                                               kRounding * (1 + std::abs(estimate.log_z)));
    return solution;
  }
  double error = std::hypot(estimate.cell_error, -std::expm1(-missed) / 2);
  const std::optional<double> distance =
      trusted ? distance_if_borne_out(beliefs_, estimate) : std::nullopt;
  if (distance) {
    solution.summary.engine = "importance+gbp";
    error = std::max(error, *distance / 2);
  }
  solution.summary.standard_error = std::min(error, 0.5);
  solution.probabilities = problem_.probabilities(distance ? beliefs_ : estimate.cells);
  return solution;
}

}  // namespace sepset::importance
