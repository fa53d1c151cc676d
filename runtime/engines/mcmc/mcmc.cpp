#include "runtime/engines/mcmc/mcmc.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/engines/mcmc/constraints.hpp"
#include "runtime/engines/mcmc/mistakes.hpp"
#include "runtime/engines/mcmc/run.hpp"
#include "runtime/engines/mcmc/starts.hpp"

namespace sepset::continuous {
namespace {

constexpr double kWantedEss = 2000;
constexpr double kLeastEssPerChain = 100;
constexpr double kWantedRHat = 1.01;
constexpr double kLooseRHat = 1.05;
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
    Trial best = choose();
    while (!best.run->stopped() && go_on(best)) {
    }
    Summary& summary = best.outcome.summary;
    summary.stopped = stopped_ || best.run->stopped();
    summary.converged = !summary.stopped && has_converged(best);
    if (!summary.stopped && !*summary.converged)
      require_no_runaway(job_.density, best.run->points());
    if (summary.r_hat && best.watched.r_hat > kLooseRHat)
      summary.r_hat = std::max(*summary.r_hat, best.watched.r_hat);
    return std::move(best.outcome);
  }

 private:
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

  void extend(Trial& trial, std::size_t sweeps) {
    constexpr double kWorkOfJudging = 80;  // per number
    const double before = trial.run->length() == 0 ? 0 : trial.run->work();
    trial.run->draw(sweeps);
    trial.outcome = trial.run->outcome();
    stopped_ = trial.run->stopped();
    if (!stopped_) trial.watched = trial.run->report();
    const auto kept = static_cast<double>(std::min(trial.run->length(), trial.run->capacity()));
    spent_ += trial.run->work() - before +
              kWorkOfJudging * kept * chains_ *
                  static_cast<double>(count_variables(job_.request.targets));
  }

  Trial begin(const Plan& plan, const Updates& updates, std::span<const Buffer<double>> starts,
              std::size_t burn_in, bool rescues = true) {
    Trial trial{plan, burn_in, std::make_unique<Run>(job_, updates, starts, runs_++)};
    trial.run->warm_up(updates.empty() ? 0 : burn_in, rescues);
    extend(trial, std::min(fixed_length().value_or(kFirstRound),
                           std::max(kFirstRound, 2 * kFirstRound / options_.chains)));
    if (stopped_) return trial;
    const std::vector<Buffer<double>> points = trial.run->points();
    for (const Buffer<double>& suspect : starts_.suspects)
      refuse_if_mistaken(job_.density, suspect, points[0], job_.context);
    if (!agrees(trial, 2 * kLooseRHat - 1)) require_no_runaway(job_.density, points);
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
    return trial.ess() >= std::min(least, goal(trial)) && agrees(trial, r_hat) &&
           trial.watched.ess >= least_watched() && !diverges(trial);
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
    replace(trial, begin(plan, planner_.updates(plan), trial.run->points(), trial.burn_in));
    return true;
  }

  static void replace(Trial& trial, Trial next) {
    if (!next.run->stopped()) trial = std::move(next);
  }

  // Tries plans while another could save more work than its trial takes.
  Trial choose() {
    constexpr double kFairSweeps = 3000;  // for a model so large that the usual work would not do
    constexpr double kWellMixed = 4;      // sweeps per effective draw
    const std::size_t burn_in = options_.burn_in.value_or(kUsualBurnIn);
    std::optional<Trial> best;
    std::size_t tried = 0;
    for (const Plan& plan : planner_.plans()) {
      if (best) {
        const double time = chains_ * best->draws() / std::max(best->ess(), 1.0);
        const bool sound = !diverges(*best) && agrees(*best, 2 * kLooseRHat - 1);
        if (stopped_ || spent_ > budget_ / 2 ||
            (sound && time < kWellMixed * static_cast<double>(tried)))
          break;
      }
      const Updates updates = planner_.updates(plan);
      double work = 0;
      for (const auto& update : updates) work += update->work * chains_;
      if (tried++ == 0) budget_ = std::max(budget_, effort_ * kFairSweeps * work);
      if (best && !options_.sweeps && agrees(*best, kLooseRHat) && !diverges(*best) &&
          price(*best) * (wanted_ess_ - best->ess()) <
              2 * work * static_cast<double>(burn_in + kFirstRound)) {
        break;
      }
      // Chains that start in different modes, and then agree, can pass between them.
      const bool split = best && is_split(*best);
      Trial trial =
          begin(plan, updates, split ? best->run->points() : starts_.points, burn_in, !split);
      while (calm(trial)) {
      }
      if (!best) {
        best = std::move(trial);
      } else if (split ? agrees(trial, 2 * kLooseRHat - 1)
                       : is_split(trial) || price(trial) < price(*best)) {
        replace(*best, std::move(trial));
      }
    }
    return std::move(*best);
  }

  // One more round, if there is a use for one.
  bool go_on(Trial& trial) {
    constexpr double kLargestGrowth = 4;
    if (stopped_) return false;
    const std::size_t length = trial.run->length();
    if (const std::size_t least = fixed_length().value_or(least_length_); length < least) {
      extend(trial, least - length);
      return true;
    }
    if (calm(trial)) return true;
    if (options_.sweeps || spent_ > budget_) return false;
    const bool enough = trial.ess() >= goal(trial) && agrees(trial, kWantedRHat) &&
                        trial.watched.ess >= 2 * least_watched();
    if (enough || (is_split(trial) && length > kLargestGrowth * kFirstRound)) return false;
    const double affordable = (budget_ - spent_) / trial.run->work_per_sweep();
    // Draws from before the chains had settled would take long to outweigh.
    if (!options_.burn_in && !agrees(trial, 2 * kLooseRHat - 1) && !is_split(trial) &&
        length >= 4 * trial.burn_in && affordable > 6 * trial.draws()) {
      replace(trial, begin(trial.plan, planner_.updates(trial.plan), trial.run->points(),
                           4 * trial.burn_in));
      return true;
    }
    const double growth =
        std::clamp(1.15 * goal(trial) / std::max(trial.ess(), 1.0), 1.4, kLargestGrowth);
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
  double effort_;
  double budget_;
  double spent_ = 0;
  double wanted_ess_ = kWantedEss;
  std::size_t least_length_ = 0;  // of a chain, for the rows of a sample
  std::uint64_t runs_ = 0;
  bool stopped_ = false;
};

}  // namespace

Outcome solve_mcmc(const Density& density, const Request& request, const GibbsOptions& options,
                   double effort, const Context& context) {
  constexpr double kBytesPerNumber = 600;  // a trajectory's vectors, and a window's draws
  if (options.temperatures.value_or(1) > 1) {
    throw NoAnswer(
        NoAnswer::Reason::unsupported,
        "with hidden numbers, gibbs has no 'temperatures'; to find more modes, use more 'chains'");
  }
  const auto hidden = static_cast<double>(std::ranges::count(density.roles, Role::hidden));
  context.require_memory(static_cast<double>(options.chains) *
                             (kBytesPerNumber * hidden + 48.0 * density.variable_count()),
                         "running the chains");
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
