#include "runtime/engines/mcmc/mcmc.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/engines/mcmc/constraints.hpp"
#include "runtime/engines/mcmc/mistakes.hpp"
#include "runtime/engines/mcmc/run.hpp"
#include "runtime/engines/mcmc/scouts.hpp"
#include "runtime/engines/mcmc/starts.hpp"

namespace sepset::continuous {
namespace {

constexpr double kWantedEss = 2000;
constexpr double kLeastEssPerChain = 100;
constexpr double kWantedRHat = 1.01;
constexpr double kLooseRHat = 1.05;
constexpr double kPoorRHat = 1.1;
constexpr double kMostDivergent = 1e-3;  // share of the sweeps
constexpr double kUsualMcmcWork = 6e9;   // in about nanoseconds, of all chains
constexpr std::size_t kUsualBurnIn = 400;
constexpr std::size_t kFirstRound = 500;

// A run, and what its draws so far say.
struct Trial {
  Plan plan;
  std::size_t burn_in = 0;
  std::unique_ptr<Run> run;
  Outcome outcome;
  Monitor::Report watched;

  [[nodiscard]] double draws() const { return static_cast<double>(run->length()); }
  [[nodiscard]] double ess() const { return outcome.summary.ess.value_or(0); }
  [[nodiscard]] double r_hat() const { return outcome.summary.r_hat.value_or(kInfinity); }
};

// Of two runs: the best so far, and one on trial.
double memory_of_chains(const Density& density, std::size_t chains, const Updates& updates) {
  constexpr double kBytesPerVariable = 24;
  constexpr double kBytesPerCoordinate = 800;  // a trajectory's vectors, and a window's draws
  double bytes = kBytesPerVariable * density.variable_count() + 1e4;
  for (const auto& update : updates) {
    if (is_nuts(*update))
      bytes += kBytesPerCoordinate * static_cast<double>(update->variables.size());
  }
  return 2 * static_cast<double>(chains) * bytes;
}

class McmcDriver {
 public:
  McmcDriver(const Density& density, const Request& request, const GibbsOptions& options,
             double effort, const Context& context)
      : options_(options),
        chains_(static_cast<double>(options.chains)),
        unknowns_(density),
        job_{density, request, unknowns_, context, Predictor(density, context)},
        planner_(density, unknowns_, context),
        starts_(find_starts(density, unknowns_, options.chains, context)),
        effort_(effort),
        budget_(effort * kUsualMcmcWork) {
    if (request.kind != Request::Kind::sample) return;
    least_length_ = (request.count + options.chains - 1) / options.chains;
    wanted_ess_ = std::max(4 * kLeastEssPerChain, static_cast<double>(request.count));
  }

  Outcome solve() {
    if (unknowns_.numbers.empty() && unknowns_.discrete.empty() && least_length_ > 0)
      return predict();
    plans_ = planner_.plans();
    try {
      return sample();
    } catch (const Undefined& undefined) {
      // A slice looks at points that have no mass, and may have found no value there.
      if (!has_sliced_) throw;
      Buffer<double>& suspect = starts_.suspects.emplace_back(starts_.points[0]);
      for (std::size_t c = 0; c < undefined.values.size(); ++c)
        suspect[undefined.terms.scope[c][undefined.instance]] = undefined.values[c];
    }
    plans_ = planner_.plans(false);
    tried_ = 0;
    next_.reset();
    reserve_ = {};
    return sample();
  }

 private:
  Outcome sample() {
    Trial best = first_trial();
    while (!stopped_ && (try_another(best) || go_on(best) || challenge(best))) {
    }
    Summary& summary = best.outcome.summary;
    summary.stopped = stopped_;
    summary.converged = !summary.stopped && has_converged(best) && !best.outcome.long_tail;
    if (!summary.stopped && !has_converged(best))
      require_no_runaway(job_.density, best.run->points());
    if (summary.r_hat && best.watched.r_hat > kLooseRHat)
      summary.r_hat = std::max(*summary.r_hat, best.watched.r_hat);
    return std::move(best.outcome);
  }

  // With nothing hidden, the draws are independent.
  Outcome predict() {
    Run run(job_, {}, starts_.points, 0);
    run.draw(least_length_);
    Outcome outcome = run.outcome();
    outcome.summary.converged = !run.stopped();
    outcome.summary.r_hat = outcome.summary.ess = std::nullopt;
    return outcome;
  }

  [[nodiscard]] std::optional<std::size_t> fixed_length() const {
    if (!options_.sweeps) return std::nullopt;
    return std::max(*options_.sweeps, least_length_);
  }

  [[nodiscard]] std::size_t first_round() const {
    return std::min(fixed_length().value_or(kFirstRound),
                    std::max(kFirstRound, 2 * kFirstRound / options_.chains));
  }
  [[nodiscard]] std::size_t burn_in() const { return options_.burn_in.value_or(kUsualBurnIn); }
  [[nodiscard]] double work_of(const Updates& updates) const {
    double work = 0;
    for (const auto& update : updates) work += update->work * chains_;
    return work;
  }

  void extend(Trial& trial, std::size_t sweeps) {
    constexpr double kWorkOfJudging = 80;  // per number
    const double before = trial.run->length() == 0 ? 0 : trial.run->work();
    const bool agreed = agrees(trial, kLooseRHat);
    trial.run->draw(sweeps);
    trial.outcome = trial.run->outcome();
    stopped_ = trial.run->stopped();
    if (!stopped_) trial.watched = trial.run->report();
    // A chain has found more of the posterior, which a shorter run could miss again.
    constexpr std::size_t kProof = 10;
    if (agreed && !agrees(trial, kPoorRHat))
      proving_length_ = std::max(proving_length_, kProof * trial.run->length());
    const auto kept = static_cast<double>(std::min(trial.run->length(), trial.run->capacity()));
    spent_ += trial.run->work() - before +
              kWorkOfJudging * kept * chains_ *
                  static_cast<double>(count_variables(job_.request.targets));
  }

  // The burn-in and the first round. A trial that is given up has no run.
  Trial begin(const Plan& plan, const Updates& updates, std::span<const Buffer<double>> starts,
              std::size_t burn_in, double most_work = kInfinity, bool rescues = true) {
    Trial trial{plan, burn_in, std::make_unique<Run>(job_, updates, starts, runs_++)};
    has_sliced_ = has_sliced_ || (plan.kind == Plan::Kind::slices && !unknowns_.numbers.empty());
    trial.run->limit_work(most_work);
    trial.run->warm_up(updates.empty() ? 0 : burn_in, rescues);
    if (trial.run->given_up()) {
      spent_ += trial.run->work();
      stopped_ = trial.run->stopped();
      return {};
    }
    trial.run->limit_work(kInfinity);
    extend(trial, first_round());
    if (stopped_) return trial;
    const std::vector<Buffer<double>> points = trial.run->points();
    for (const Buffer<double>& suspect : starts_.suspects)
      refuse_if_mistaken(job_.density, suspect, points[0], job_.context);
    if (!agrees(trial, kPoorRHat)) require_no_runaway(job_.density, points);
    return trial;
  }

  [[nodiscard]] bool diverges(const Trial& trial) const {
    const auto count = static_cast<double>(trial.run->faults());
    return count > kMostDivergent * chains_ * trial.draws();
  }
  [[nodiscard]] static bool agrees(const Trial& trial, double r_hat) {
    return trial.r_hat() < r_hat && trial.watched.r_hat < std::max(r_hat, kLooseRHat);
  }
  // Each chain mixes well, but in a mode of its own.
  [[nodiscard]] bool is_split(const Trial& trial) const {
    return !agrees(trial, 1.2) && trial.watched.ess > 2 * kLeastEssPerChain * chains_;
  }
  // Where the log thins its draws, it cannot show more.
  [[nodiscard]] double goal(const Trial& trial) const {
    return std::min(wanted_ess_, 0.35 * chains_ * static_cast<double>(trial.run->capacity()));
  }
  [[nodiscard]] bool has_converged(const Trial& trial) const {
    double least = kLeastEssPerChain * std::min(chains_, 4.0);
    if (!options_.sweeps)
      least = std::max(4 * kLeastEssPerChain, least_length_ > 0 ? goal(trial) / 2 : 0);
    // R-hat has an error of its own, which shrinks with the effective size.
    const double r_hat = std::clamp(1 + 3 * chains_ / trial.ess(), kWantedRHat, kLooseRHat);
    return std::min(trial.ess(), chains_ * trial.draws()) >= std::min(least, goal(trial)) &&
           agrees(trial, r_hat) && trial.watched.ess >= least_watched() && !diverges(trial) &&
           trial.run->length() >= proving_length_;
  }
  [[nodiscard]] double least_watched() const { return kLeastEssPerChain / 4 * chains_; }

  // The work of an effective draw of the slowest target or watched series.
  [[nodiscard]] double price(const Trial& trial) const {
    constexpr double kUnnoticed = 2e7;  // work for all of a fixed number of sweeps
    constexpr double kWatchedShare = 0.25;
    constexpr double kDivergentFactor = 30;
    const double overhead =
        options_.sweeps
            ? kUnnoticed / static_cast<double>(*fixed_length())
            : 100 * chains_ * static_cast<double>(count_variables(job_.request.targets));
    double time = trial.watched.sweeps_per_draw * (is_split(trial) ? 1 : kWatchedShare);
    if (!is_split(trial))
      time = std::max(time, chains_ * trial.draws() / std::max(trial.ess(), 1.0));

    return time * (trial.run->work_per_sweep() + overhead) / chains_ *
           (diverges(trial) ? kDivergentFactor : 1);
  }

  // Smaller steps, from where the chains are.
  bool calm(Trial& trial) {
    constexpr double kHighest = 0.98;
    if (!diverges(trial) || trial.outcome.summary.divergences.value_or(0) == 0 ||
        trial.plan.nuts.acceptance > kHighest || spent_ > budget_ || stopped_)
      return false;
    Plan plan = trial.plan;
    plan.nuts.acceptance = 1 - (1 - plan.nuts.acceptance) / 4;
    replace(trial, begin(plan, planner_.updates(plan), trial.run->points(), trial.burn_in,
                         budget_ - spent_));
    return true;
  }

  static void replace(Trial& trial, Trial next) {
    if (next.run && !next.run->stopped()) trial = std::move(next);
  }

  Trial first_trial() {
    constexpr double kFairSweeps = 3000;  // for a model so large that the usual work would not do
    const Updates updates = planner_.updates(plans_[tried_++]);
    job_.context.require_memory(memory_of_chains(job_.density, options_.chains, updates),
                                "running the chains");
    budget_ = std::max(budget_, effort_ * kFairSweeps * work_of(updates));
    Trial trial = begin(plans_[0], updates, starts_.points, burn_in());
    while (calm(trial)) {
    }
    return trial;
  }

  // The work that is worth risking on other plans: about what the best would take to finish.
  [[nodiscard]] double allowance(const Trial& best) const {
    constexpr double kWellMixed = 4;  // sweeps per effective draw, for each plan that was tried
    constexpr double kSlow = 10;
    constexpr double kCheap = 2e8;
    const double time = chains_ * best.draws() / std::max(best.ess(), 1.0);
    const bool sound = !diverges(best) && agrees(best, kPoorRHat);
    if (sound && time < kWellMixed * static_cast<double>(tried_)) return 0;
    double work = sound ? price(best) * (goal(best) - best.ess()) : kInfinity;
    if (options_.sweeps) {
      work = best.run->work_per_sweep() *
             static_cast<double>(*fixed_length() - best.run->length()) *
             std::min(time / kSlow, 3.0);
    }
    // Where sweeps are slow, their draws often overstate how well they mix.
    if (!sound || time > kSlow) work = std::max(work, kCheap);
    return std::min(work, budget_ / 2);
  }

  bool try_another(Trial& best) {
    const double room = std::min(allowance(best) - risked_, budget_ - spent_);
    if (tried_ == plans_.size() || room <= 0) return false;
    const Plan plan = plans_[tried_];
    if (!next_) next_ = planner_.updates(plan);
    if (work_of(*next_) * static_cast<double>(burn_in() + first_round()) > room) return false;
    const Updates updates = *std::exchange(next_, std::nullopt);
    ++tried_;
    if (memory_of_chains(job_.density, options_.chains, updates) >
        static_cast<double>(job_.context.memory_bytes))
      return true;
    // Chains that start in different modes, and then agree, can pass between them.
    const bool split = is_split(best);
    const double before = spent_;
    Trial trial =
        begin(plan, updates, agrees(best, kPoorRHat) ? starts_.points : best.run->points(),
              burn_in(), room, !split);
    while (trial.run && spent_ - before < room && calm(trial)) {
    }
    risked_ += spent_ - before;
    if (!trial.run) return true;
    const bool heals = diverges(best) && !diverges(trial) && agrees(trial, kPoorRHat);
    const bool wins =
        split ? agrees(trial, kPoorRHat) : heals || is_split(trial) || price(trial) < price(best);
    if (!wins || stopped_) return true;
    std::swap(best, trial);
    if (!split && !is_split(best) && !trial.outcome.summary.divergences && !diverges(trial))
      reserve_ = std::move(trial);
    return true;
  }

  // Puts half of the chains of a run that has converged into a mode that they have missed.
  bool challenge(Trial& best) {
    if (stopped_ || challenged_ || !has_converged(best)) return false;
    std::optional<Buffer<double>> missed;
    try {
      missed = find_missed_mode(job_, planner_, *best.run,
                                effort_ * (options_.sweeps ? 1e6 : 1e7) + spent_ / 25);
    } catch (const NoAnswer& refusal) {
      stopped_ = refusal.reason() == NoAnswer::Reason::stopped;
      if (!stopped_ && refusal.reason() != NoAnswer::Reason::too_large) throw;
    }
    if (!missed) return false;
    // A plan under which the chains have lost it again has settled nothing.
    if (split_r_hat_) {
      best.watched.r_hat = *split_r_hat_;
      return false;
    }
    std::vector<Buffer<double>> starts = best.run->points();
    starts.resize(std::max<std::size_t>(starts.size(), 2));
    std::fill(starts.begin() + (std::ssize(starts) + 1) / 2, starts.end(), *missed);
    Trial trial =
        begin(best.plan, planner_.updates(best.plan), starts, best.burn_in, kInfinity, false);
    if (stopped_) return false;
    if (!agrees(trial, kPoorRHat)) {
      reserve_ = {};
      split_r_hat_ = std::max(trial.r_hat(), trial.watched.r_hat);
      if (options_.chains > 1) {
        best = std::move(trial);
      } else {
        best.watched.r_hat = *split_r_hat_;
      }
      return options_.chains > 1;
    }
    // The mode is the same to the targets, or the chains have left it and may seldom go back.
    challenged_ = true;
    if (!options_.sweeps) proving_length_ = std::max(proving_length_, 8 * kFirstRound);
    return true;
  }

  // One more round, if there is a use for one.
  bool go_on(Trial& trial) {
    constexpr double kLargestGrowth = 4;
    constexpr double kWantedTailSize = 25;
    constexpr double kWorkForTails = 1.5e8;
    if (stopped_) return false;
    const std::size_t length = trial.run->length();
    if (const std::size_t least = fixed_length().value_or(least_length_); length < least) {
      extend(trial, least - length);
      return true;
    }
    // NUTS may win on a first round that has not yet met the narrow parts.
    if (reserve_.run && diverges(trial) && price(reserve_) < price(trial)) {
      trial = std::exchange(reserve_, {});
      return true;
    }
    if (calm(trial)) return true;
    if (options_.sweeps || spent_ > budget_) return false;
    // A long tail or a rare event needs more draws for its error to be right, while they are cheap.
    const double spare = (effort_ * kWorkForTails - spent_) / trial.run->work_per_sweep();
    if (trial.run->tail_size() < kWantedTailSize && spare > trial.draws() / 2 &&
        agrees(trial, kLooseRHat)) {
      extend(trial, static_cast<std::size_t>(std::min(spare, 3 * trial.draws())));
      return true;
    }
    const bool enough = trial.ess() >= goal(trial) && agrees(trial, kWantedRHat) &&
                        trial.watched.ess >= 2 * least_watched() && length >= proving_length_;
    if (enough || (is_split(trial) && length > kLargestGrowth * kFirstRound)) return false;
    const double affordable = (budget_ - spent_) / trial.run->work_per_sweep();
    // Draws from before the chains had settled would take long to outweigh.
    if (!options_.burn_in && !agrees(trial, kPoorRHat) && !is_split(trial) &&
        length >= 4 * trial.burn_in && affordable > 6 * trial.draws()) {
      replace(trial, begin(trial.plan, planner_.updates(trial.plan), trial.run->points(),
                           4 * trial.burn_in));
      return true;
    }
    const double lack = std::max(goal(trial) / std::max(trial.ess(), 1.0),
                                 static_cast<double>(proving_length_) / trial.draws());
    const double growth = std::clamp(1.15 * lack, 1.4, kLargestGrowth);
    const double more = std::min((growth - 1) * trial.draws(), affordable);
    if (more < trial.draws() / 10) return false;
    extend(trial, static_cast<std::size_t>(more));
    return true;
  }

  const GibbsOptions& options_;
  double chains_;
  Unknowns unknowns_;
  Job job_;
  Planner planner_;
  Starts starts_;
  std::vector<Plan> plans_;
  std::size_t tried_ = 0;
  std::optional<Updates> next_;  // of the first plan that was not
  Trial reserve_;                // a beaten one without NUTS
  bool has_sliced_ = false;
  double effort_;
  double budget_;
  double spent_ = 0;
  double risked_ = 0;  // on plans after the first
  double wanted_ess_ = kWantedEss;
  std::size_t least_length_ = 0;  // of a chain, for the rows of a sample
  std::size_t proving_length_ = 0;
  bool challenged_ = false;
  std::optional<double> split_r_hat_;  // of chains that were put into a missed mode
  std::uint64_t runs_ = 0;
  bool stopped_ = false;
};

}  // namespace

Outcome solve_mcmc(const Density& density, const Request& request, const GibbsOptions& options,
                   double effort, const Context& context) {
  if (options.temperatures.value_or(1) > 1) {
    throw NoAnswer(
        NoAnswer::Reason::unsupported,
        "with hidden numbers, gibbs has no 'temperatures'; to find more modes, use more 'chains'");
  }
  context.require_memory(memory_of_chains(density, options.chains, {}), "running the chains");
  require_held(density);
  const std::optional<Density> solved = with_constraints_solved(density);
  return McmcDriver(solved ? *solved : density, request, options, effort, context).solve();
}

std::vector<SweepStep> describe_mcmc(const Density& density, const Context& context) {
  require_held(density);
  const std::optional<Density> solved = with_constraints_solved(density);
  const Density& own = solved ? *solved : density;
  const Unknowns unknowns(own);
  const Planner planner(own, unknowns, context);
  std::vector<SweepStep> steps;
  for (const auto& update : planner.updates(planner.plans()[0])) {
    auto step = std::ranges::find(steps, update->method, &SweepStep::method);
    if (step == steps.end()) step = steps.insert(step, {update->method});
    step->variables.insert(step->variables.end(), update->variables.begin(),
                           update->variables.end());
  }
  for (SweepStep& step : steps) std::ranges::sort(step.variables);
  return steps;
}

}  // namespace sepset::continuous
