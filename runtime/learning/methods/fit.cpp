#include "runtime/learning/fit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "runtime/learning/likelihood/landscape.hpp"
#include "runtime/learning/methods/coordinates.hpp"
#include "runtime/learning/methods/doubts.hpp"
#include "runtime/learning/methods/information.hpp"
#include "runtime/learning/methods/multistart.hpp"
#include "runtime/learning/methods/sizes.hpp"
#include "runtime/learning/methods/stochastic.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/parallel.hpp"
#include "runtime/support/units.hpp"

namespace sepset::learning {
namespace {

using Normalizer = PlanSettings::Normalizer;

// Not those that the data say nothing about, nor the zeros that a simplex starts with. By custom,
// a table's row counts even if no case has it.
std::size_t count_free(std::span<const ParameterBlock> blocks, std::span<const double> start,
                       const Estimate& estimate) {
  std::vector<std::size_t> idle(blocks.size());
  for (const Doubt& doubt : estimate.doubts) {
    if (doubt.kind == Doubt::Kind::uninformed)
      ++idle[&block_at(blocks, doubt.index) - blocks.data()];
  }
  std::size_t count = 0;
  for (std::size_t b = 0; b < blocks.size(); ++b) {
    const ParameterBlock& block = blocks[b];
    const bool is_table = block.space == ParameterBlock::Space::simplex && idle[b] < block.count;
    count += (block.count - (is_table ? 0 : idle[b])) * block.freedom();
    for (std::size_t i = block.first; i < block.end() && is_table; ++i) {
      if (start[i] == 0 && estimate.values[i] == 0) --count;
    }
  }
  return count;
}

class Fitter {
 public:
  Fitter(const Problem& problem, const Cases& cases, const FitSettings& settings,
         const Context& context)
      : problem_(problem),
        settings_(settings),
        context_(context),
        all_cases_(cases),
        tally_(cases.shards != nullptr ? tally_of_shards(cases) : std::nullopt),
        cases_(tally_                    ? tally_->cases()
               : cases.shards != nullptr ? cases
                                         : sampling(cases, sample_, Random(context.seed))),
        plain_(plain_start(problem)),
        probe_(scattered_start(problem, 0.1, Random(0))) {}

  Estimate run() {
    plan();
    if (settings_.method == FitMethod::em && !likelihood_->plan().integrals.empty() &&
        !suits_em()) {
      throw NoAnswer(NoAnswer::Reason::unsupported,
                     "the method 'em' has no closed form for parameters that hidden numbers depend "
                     "on; use 'auto' or 'lbfgs'");
    }
    if (!likelihood_->plan().integrals.empty())
      sizes_ = natural_sizes(problem_, sample(), context_);
    try {
      likelihood_->surrogate() != nullptr ? climb_stochastically() : climb();
      settle_uninformed();
      round_to_edges();
      examine();
      round_to_edges();
    } catch (const NoAnswer& error) {
      const bool has_point =
          has_raced_ || (!ascents_.empty() && best().score.objective() > -kInfinity);
      if (error.reason() != NoAnswer::Reason::stopped || !has_point || best().failure) throw;
      estimate_.stopped = true;
    }
    return result();
  }

 private:
  Ascent& best() { return ascents_[0]; }
  // Shards give up theirs only if it is needed.
  const CaseSample& sample() {
    if (all_cases_.shards != nullptr && sample_.drawn_from == 0)
      sample_ = sample_of_shards(all_cases_, Random(context_.seed));
    return sample_;
  }
  [[nodiscard]] Goal goal() const {
    constexpr std::size_t kUsualPasses = 5000;
    // Steps of 0.00005 standard errors; five times that among thousands of numbers.
    const double gain_per_number = plain_.size() <= 1000 ? 1e-9 : 2.5e-8;
    return {settings_.iterations.value_or(kUsualPasses), settings_.tolerance.value_or(1e-11),
            settings_.tolerance ? 0 : gain_per_number * static_cast<double>(plain_.size())};
  }

  // As exact as the method and the limits allow.
  void plan() {
    const FitMethod method = settings_.method;
    const bool varies = given_varies(problem_, cases_);
    const bool exact_only = method == FitMethod::em || method == FitMethod::lbfgs;
    plan_.most_entries = std::min(exact_only ? 0x1p31 : 0x1p26, memory_left(context_) / 8);
    if (method == FitMethod::pseudolikelihood) plan_.normalizer = Normalizer::pseudo;
    if (method == FitMethod::stochastic && has_normalizer(problem_, cases_, context_)) {
      if (varies) {
        throw NoAnswer(NoAnswer::Reason::unsupported,
                       "the method 'stochastic' needs all cases to have the same given values; "
                       "'pseudolikelihood' does not");
      }
      plan_.normalizer = Normalizer::sampled;
    }
    while (!likelihood_) {
      try {
        likelihood_ = std::make_unique<Likelihood>(problem_, cases_, plan_, plain_, context_);
      } catch (const TooWide& wide) {
        if (exact_only ||
            (!wide.normalizer && (cases_.read || method == FitMethod::pseudolikelihood)))
          refuse(wide, exact_only && (wide.normalizer || !cases_.read));
        if (wide.normalizer) plan_.normalizer = varies ? Normalizer::pseudo : Normalizer::sampled;
        plan_.samples_hidden = plan_.samples_hidden || !wide.normalizer;
      }
    }
  }

  [[noreturn]] void refuse(const TooWide& wide, bool has_way_out) const {
    throw NoAnswer(NoAnswer::Reason::too_large,
                   fmt::format("{} needs at least {} table entries, past the limit of {}{}",
                               wide.normalizer ? "the exact normalizer"
                                               : "summing over what a case leaves unobserved",
                               format_count(wide.entries), format_count(plan_.most_entries),
                               has_way_out ? "; the method 'auto' then approximates it" : ""));
  }

  // At 0, a product of two parameters has no slope in either.
  void leave_origin(std::vector<double>& start) const {
    if (std::ranges::count(likelihood_->closed(), false) == 0) return;
    const Pass here = likelihood_->evaluate(start, Want::curvature, context_);
    for (std::size_t i = 0; i < start.size() && !here.failure; ++i) {
      if (start[i] == 0 && here.sums[i] == 0 && reach_[i] > 0) start[i] = probe_[i];
    }
  }

  // Values of ever wider spread, until the model allows some.
  Ascent find_possible_start() const {
    constexpr int kTries = 60;
    for (int t = 0; t < kTries; ++t) {
      const double spread = std::pow(10, t % 12 - 2);
      Ascent ascent{scattered_start(problem_, spread, Random(context_.seed).keyed(t))};
      if (!likelihood_->evaluate(ascent.values, Want::gradient, context_).failure) return ascent;
    }
    throw FitFailure(first_failure_.value());
  }

  void try_starts() {
    const bool solved =
        !likelihood_->plan().hidden && std::ranges::count(likelihood_->closed(), false) == 0;
    const bool spread_out = cases_.shards != nullptr;
    if ((solved || (spread_out && has_one_peak(likelihood_->plan()))) && !settings_.starts) {
      ascents_.push_back({plain_});
      leave_origin(best().values);
      return;
    }
    // A large file's starts compete on a sample of it.
    std::unique_ptr<Likelihood> sampled;
    Starts starts(problem_, sample(), sizes_, context_);
    std::optional<Likelihood> nearby;
    if (spread_out && !starts.has_latent())
      starts.look_at(nearby.emplace(problem_, sample_.cases(), plan_, plain_, context_).plan());
    if (sample_.drawn_from > 4 * sample_.size() && starts.has_latent() && settings_.starts != 1) {
      sampled = std::make_unique<Likelihood>(problem_, sample_.cases(), plan_, plain_, context_);
      if (4 * sampled->plan().work > likelihood_->plan().work) sampled.reset();
    }
    const Likelihood& track = sampled ? *sampled : *likelihood_;
    estimate_.starts = settings_.starts.value_or(usual_starts(track, starts));
    context_.require_memory(16 * static_cast<double>(estimate_.starts * plain_.size()),
                            "the starts");
    ascents_.resize(estimate_.starts);
    best().values = starts.make(0, track, context_);
    leave_origin(best().values);
    on_sample_ = sampled != nullptr;
    race(track, starts, settings_.method, ascents_, goal(), context_);
    if (!sampled) return;
    for (Ascent& ascent : ascents_) ascent = {std::move(ascent.values)};
    on_sample_ = false;
    has_raced_ = true;
  }

  void climb() {
    find_reach();
    try_starts();
    // A start that is on its way to a collapse looks the best of all until it gets there.
    for (std::size_t next = 1;; ++next) {
      if (!best().failure) ascend(*likelihood_, settings_.method, best(), goal(), context_);
      if (!best().failure) return;
      if (!first_failure_ || best().failure->cause == FitFailure::Cause::collapsed) {
        first_failure_ = best().failure;
      }
      if (next < ascents_.size()) {
        best() = std::move(ascents_[next]);
      } else if (next == ascents_.size() && first_failure_->cause != FitFailure::Cause::collapsed) {
        best() = find_possible_start();
      } else {
        throw FitFailure(*first_failure_);
      }
    }
  }

  // From the pseudolikelihood's estimate, where all is observed and it has one.
  void climb_stochastically() {
    Ascent start{Starts(problem_, sample(), {}, context_).make(0, *likelihood_, context_)};
    if (!plan_.samples_hidden && !likelihood_->plan().hidden) {
      const Likelihood pseudo(problem_, sample_.cases(), {Normalizer::pseudo}, plain_, context_);
      Ascent found = start;
      ascend(pseudo, FitMethod::automatic, found, {300, 1e-9}, context_);
      const Pass reach = pseudo.evaluate(probe_, Want::reach, context_);
      if (found.converged && !found.failure && !reach.failure) {
        // A smooth picture predicts each site from its neighbours without fail.
        const std::vector<Doubt> unbounded =
            find_unbounded(pseudo, found, probe_, reach.sums, context_);
        if (unbounded.empty()) start = std::move(found);
      }
    }
    ascents_.push_back({std::move(start.values)});
    ascend_stochastically(*likelihood_, best(), settings_.iterations, settings_.tolerance != 0,
                          context_);
    find_reach();
  }

  void find_reach() {
    Pass pass = likelihood_->evaluate(probe_, Want::reach, context_);
    reach_ = pass.failure ? Buffer<double>(probe_.size(), 1.0) : std::move(pass.sums);
  }

  // A curve may be flat at the probe and not at the estimate.
  void settle_uninformed() {
    if (find_uninformed(problem_.blocks, reach_).empty()) return;
    const Pass pass = likelihood_->evaluate(best().values, Want::reach, context_);
    for (std::size_t i = 0; i < reach_.size() && !pass.failure; ++i) reach_[i] += pass.sums[i];
    estimate_.doubts = find_uninformed(problem_.blocks, reach_);
    std::vector<double> values = best().values;
    for (const Doubt& doubt : estimate_.doubts) {
      const std::size_t width = block_at(problem_.blocks, doubt.index).width();
      std::copy_n(&plain_[doubt.index], width, &values[doubt.index]);
    }
    take_if_as_good(std::move(values));
  }

  void examine() {
    const bool finished = best().converged || !(settings_.iterations || settings_.tolerance == 0);
    if (!finished) return;
    const auto add = [&](const std::vector<Doubt>& found) {
      estimate_.doubts.insert(estimate_.doubts.end(), found.begin(), found.end());
    };
    const Surrogate* const surrogate = likelihood_->surrogate();
    if (surrogate != nullptr && !best().converged) return;
    Boundaries boundaries;
    if (!sizes_.empty())
      boundaries = find_boundaries(*likelihood_, best(), sizes_, goal(), context_);
    add(boundaries.doubts);
    if (best().failure) throw FitFailure(*best().failure);
    std::vector<Doubt> unbounded =
        surrogate != nullptr ? find_extremes(*likelihood_, *surrogate, context_)
                             : find_unbounded(*likelihood_, best(), probe_, reach_, context_);
    // A number of its natural size has only drifted along a ridge, as loadings do when they turn.
    std::erase_if(unbounded, [&](const Doubt& doubt) {
      return !sizes_.empty() && std::abs(best().values[doubt.index]) < 3 * sizes_[doubt.index];
    });
    add(unbounded);
    // A surrogate has the curvature of complete data, and only as well as its samples show it.
    constexpr std::size_t kSamplesPerNumber = 4;
    constexpr std::size_t kEnoughSamples = 100;
    if (surrogate == nullptr ||
        (!plan_.samples_hidden &&
         surrogate->samples() >= std::max(kEnoughSamples, kSamplesPerNumber * plain_.size()))) {
      const bool polish = surrogate == nullptr && !settings_.tolerance && unbounded.empty();
      Information information =
          observe(std::move(boundaries), polish ? std::optional(goal()) : std::nullopt);
      if (best().failure) throw FitFailure(*best().failure);
      if (unbounded.empty()) add(information.unidentified);
      if (!is_pseudo()) estimate_.standard_errors = std::move(information.standard_errors);
    }
    if (surrogate == nullptr) add(find_spikes(*likelihood_, best().values, context_));
    if (!unbounded.empty()) best().converged = false;
  }

  Information observe(Boundaries boundaries, std::optional<Goal> polish) {
    if (boundaries.doubts.empty())
      return observe_information(*likelihood_, best(), estimate_.doubts, polish, context_);
    const auto score_at = [&](std::span<const double> values) {
      return likelihood_->evaluate(values, Want::statistics, context_).score;
    };
    Ascent inside = best();
    inside.score = score_at(inside.values = std::move(boundaries.inside));
    // A ridge is level only at its top, which has moved.
    if (polish) observe_information(*likelihood_, inside, estimate_.doubts, polish, context_);
    Information information =
        observe_information(*likelihood_, inside, estimate_.doubts, polish, context_);
    for (const Doubt& doubt : boundaries.doubts) {
      std::copy_n(&best().values[doubt.index], block_at(problem_.blocks, doubt.index).width(),
                  &inside.values[doubt.index]);
    }
    best().offer(inside.values, score_at(inside.values));
    best().converged = inside.converged;
    return information;
  }

  // A probability that is on its way to 0 or 1 is put there.
  void round_to_edges() {
    constexpr double kTrace = 1e-10;
    std::vector<double> values = best().values;
    for (const ParameterBlock& block : problem_.blocks) {
      for (std::size_t i = block.first; i < block.end() && block.holds_chances();
           i += block.order) {
        const std::span<double> row(&values[i], block.order);
        double spare = 0;
        for (double& value : row) spare += value < kTrace ? std::exchange(value, 0) : 0;
        double& largest = *std::ranges::max_element(row);
        if (block.order > 1) largest += spare;
        if (largest > 1 - kTrace) largest = 1;
      }
    }
    take_if_as_good(std::move(values));
  }

  void take_if_as_good(std::vector<double> values) {
    if (values == best().values) return;
    const Score old = likelihood_->evaluate(best().values, Want::gradient, context_).score;
    const Score score = likelihood_->evaluate(values, Want::gradient, context_).score;
    if (!Goal{0, 1e-12}.met(old.objective() - score.objective(), old)) return;
    best().values = std::move(values);
    best().score = score;
  }

  [[nodiscard]] bool is_pseudo() const {
    return plan_.normalizer == Normalizer::pseudo && has_normalizer(likelihood_->plan());
  }

  [[nodiscard]] bool suits_em() const {
    const std::vector<bool>& closed = likelihood_->closed();
    return std::ranges::count(closed, false) == 0 ||
           (likelihood_->plan().hidden && std::ranges::count(closed, true) > 0);
  }

  Estimate result() {
    Estimate& estimate = estimate_;
    const bool by_em = suits_em();
    estimate.exact = likelihood_->surrogate() == nullptr && !is_pseudo() && !on_sample_ &&
                     best().score.objective() > -kInfinity;
    estimate.method = likelihood_->surrogate() != nullptr             ? FitMethod::stochastic
                      : is_pseudo()                                   ? FitMethod::pseudolikelihood
                      : by_em && settings_.method != FitMethod::lbfgs ? FitMethod::em
                                                                      : FitMethod::lbfgs;
    estimate.converged = best().converged && !estimate.stopped;
    estimate.iterations = best().passes;
    if (estimate.exact) estimate.log_likelihood = best().score.log_likelihood;
    estimate.exact = estimate.exact && likelihood_->plan().integrals.are_exact();
    estimate.log_prior = best().score.log_prior;
    estimate.cases = likelihood_->plan().cases;
    estimate.values = std::move(best().values);
    estimate.free_parameters = count_free(problem_.blocks, plain_, estimate);
    return std::move(estimate);
  }

  const Problem& problem_;
  const FitSettings& settings_;
  const Context& context_;
  const Cases& all_cases_;
  CaseSample sample_;
  std::optional<CaseSample>
      tally_;  // of shards with few distinct cases, which then stands for them
  Cases cases_;
  std::vector<double> plain_;
  std::vector<double> probe_;  // values without a symmetry
  std::vector<double> sizes_;  // natural ones, if numbers are hidden
  PlanSettings plan_;
  std::unique_ptr<Likelihood> likelihood_;
  Buffer<double> reach_;
  std::vector<Ascent> ascents_;  // the best first
  bool on_sample_ = false;       // their scores are those of a sample of the cases
  bool has_raced_ = false;
  std::optional<FitFailure> first_failure_;
  Estimate estimate_;
};

}  // namespace

Estimate fit(const Problem& problem, const Cases& cases, const FitSettings& settings,
             const Context& context) {
  const MemoryAccount account;
  return Fitter(problem, cases, settings, context).run();
}

}  // namespace sepset::learning
