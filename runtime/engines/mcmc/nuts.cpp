#include "runtime/engines/mcmc/nuts.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "runtime/engines/mcmc/mistakes.hpp"
#include "runtime/engines/mcmc/trajectory.hpp"

namespace sepset::continuous {
namespace {

// Nesterov's dual averaging of the logarithm of the step size.
class StepTuner {
 public:
  explicit StepTuner(double step = 1) : origin_(std::log(step)), mean_(origin_) {}

  // Returns the next step size to try.
  double update(double shortfall) {
    constexpr double kCaution = 0.15;
    constexpr double kDelay = 10;
    ++count_;
    shortfall_ += (shortfall - shortfall_) / (count_ + kDelay);
    const double next = origin_ - std::sqrt(count_) * shortfall_ / kCaution;
    mean_ += (next - mean_) * std::pow(count_, -0.75);
    return std::exp(next);
  }
  [[nodiscard]] double best() const { return std::exp(mean_); }

 private:
  double origin_;
  double mean_;
  double shortfall_ = 0;
  double count_ = 0;
};

class NutsUpdate final : public Update {
 public:
  NutsUpdate(const Density& density, std::span<const VarId> numbers, std::span<const VarId> summed,
             NutsSettings settings, const Context& context)
      : density_(density),
        context_(context),
        acceptance_(settings.acceptance),

        potential_(density, numbers, summed, settings.recentres, context),
        metric_(potential_.dimension()),
        trajectory_(potential_.dimension()),
        position_(potential_.dimension()) {
    std::ranges::merge(numbers, summed, std::back_inserter(variables));
    method = summed.empty() ? "NUTS" : "NUTS, with finite variables summed out";
    find_hubs();
    work = kUsualSteps * step_work();
    for (VarId v = 0; v < density.variable_count(); ++v) {
      if (density.roles[v] == Role::hidden || potential_.chart().live[v])
        append_variable(state_, v);
    }
  }

  [[nodiscard]] std::unique_ptr<Update> clone() const override {
    return std::make_unique<NutsUpdate>(*this);
  }

  void apply(Chain& chain) override {
    const bool warming = chain.sweep < chain.burn_in;
    if (!take(chain)) {
      chain.divergences += warming ? 0 : 1;
      return;
    }
    if (position_.u.empty()) return give(chain);
    if (step_ == 0) find_step(chain);
    // Until the metric is roughly right, long trajectories are wasted.
    const int depth =
        warming ? std::min(kFirstDepth + windows_, Trajectory::kDeepest) : Trajectory::kDeepest;
    const Trajectory::Result result = move(chain, position_, depth);
    if (result.undefined && !warming && std::has_single_bit(++undefined_))
      refuse_if_mistaken(density_, potential_.point(), chain.point, context_);
    give(chain);
    if (warming) return tune(chain, result.acceptance);
    chain.divergences += result.diverged ? 1 : 0;
  }

 private:
  static constexpr double kUsualSteps = 10;
  static constexpr double kJitter = 0.3;
  static constexpr int kFirstDepth = 4;
  static constexpr std::size_t kFirstWindow = 8;

  [[nodiscard]] double step_work() const {
    const auto size = static_cast<double>(potential_.dimension());
    return potential_.work() + 60 + size +
           static_cast<double>(metric_.directions()) * (20 + size / 3);
  }

  Trajectory::Result move(Chain& chain, Position& position, int depth) {
    // With one step size, a round posterior would send every trajectory to the opposite side.
    const double step = step_ * (1 - kJitter * chain.random.uniform());
    const Trajectory::Result result =
        trajectory_.run({potential_, metric_, step, depth, context_}, position, chain.random);
    chain.work += static_cast<double>(result.steps + 1) * step_work() +
                  4 * static_cast<double>(position.u.size());
    return result;
  }

  // Finds the coordinates of the potential's point, and the gradient there, not yet whitened.
  bool settle(Chain& chain) {
    potential_.locate(position_.u.data());
    position_.energy = potential_.evaluate(position_.u.data(), position_.gradient.data());
    chain.work += 1.5 * potential_.work();
    return std::isfinite(position_.energy) &&
           std::ranges::all_of(position_.gradient, [](double g) { return std::isfinite(g); });
  }

  // Copies what other updates have changed. Returns whether the position is out of date.
  bool catch_up(const Chain& chain) {
    double* const own = potential_.point().data();
    for (const VarRange range : state_) {
      const double* const theirs = &chain.point[range.first];
      if (current_ && std::equal(theirs, theirs + range.count, own + range.first)) continue;
      std::copy_n(theirs, range.count, own + range.first);
      current_ = false;
    }
    return !current_;
  }

  // False if rounding has left no way to move.
  bool take(Chain& chain) {
    if (step_ == 0 && !potential_.chart().recentred.empty() && catch_up(chain) && settle(chain)) {
      chain.work += potential_.note(position_.u.data(), chain.random);
      potential_.recentre();
    }
    if (!catch_up(chain)) return true;
    if (!settle(chain)) return false;
    if (step_ == 0) metric_.guess(position_.gradient);
    metric_.whiten(position_.gradient.data());
    return current_ = true;
  }

  void give(Chain& chain) {
    potential_.move_to(position_.u.data());
    potential_.complete(chain.random);
    for (const VarRange range : state_)
      std::copy_n(&potential_.point()[range.first], range.count, &chain.point[range.first]);
  }

  // Doubles or halves it until one step is accepted about as often as it should be.
  void find_step(Chain& chain) {
    constexpr int kMostTries = 100;
    if (step_ == 0) step_ = 1;
    Position trial = position_;
    const auto is_safe = [&] { return move(chain, trial = position_, 1).acceptance > acceptance_; };
    const bool grows = is_safe();
    for (int i = 0; i < (grows ? 3 : kMostTries); ++i) {
      step_ *= grows ? 2 : 0.5;
      if (is_safe() == grows) continue;
      if (grows) step_ /= 2;
      break;
    }
    tuner_ = StepTuner(step_);
    potential_.move_to(position_.u.data());
  }

  // Windows grow by half. The last is stretched to leave a sixth of the burn-in to the step size.
  void tune(Chain& chain, double acceptance) {
    constexpr std::size_t kMostNumbers = 1U << 22;  // kept from one window
    step_ = tuner_.update(acceptance_ - acceptance);
    const std::size_t done = chain.sweep + 1;
    if (done == chain.burn_in) step_ = tuner_.best();
    const std::size_t last = chain.burn_in - chain.burn_in / 6;
    std::size_t end = window_begin_ + std::max(kFirstWindow, window_begin_ / 2);
    if (end > last) return;
    if (end + std::max(kFirstWindow, end / 2) > last) end = last;

    const std::size_t width = count_variables(state_);
    const std::size_t most = std::clamp<std::size_t>(kMostNumbers / width, 2 * kFirstWindow, 256);
    if ((end - done) % ((end - window_begin_ + most - 1) / most) == 0) {
      for (const VarRange range : state_) {
        const auto first = chain.point.begin() + range.first;
        window_.insert(window_.end(), first, first + range.count);
      }
    }
    if (done < end) return;
    learn_from_window(chain);
    window_ = {};
    window_begin_ = done;
    ++windows_;
    current_ = false;
    step_ = tuner_.best();
    if (take(chain)) find_step(chain);
  }

  void learn_from_window(Chain& chain) {
    constexpr std::size_t kNotedDraws = 32;
    constexpr std::size_t kProbedDraws = 3;
    const std::size_t width = count_variables(state_);
    const std::size_t kept = window_.size() / width;
    const auto for_draws = [&](std::size_t most, auto visit) {
      const std::size_t count = std::min(most, kept);
      for (std::size_t k = 1; k <= count; ++k) {
        const double* next = &window_[(k * kept / count - 1) * width];
        for (const VarRange range : state_) {
          std::copy_n(next, range.count, &potential_.point()[range.first]);
          next += range.count;
        }
        if (settle(chain)) visit();
      }
    };
    if (!potential_.chart().recentred.empty()) {
      for_draws(kNotedDraws,
                [&] { chain.work += potential_.note(position_.u.data(), chain.random); });
      potential_.recentre();
    }
    Buffer<double> draws;
    Buffer<double> gradients;
    for_draws(kept, [&] {
      draws.insert(draws.end(), position_.u.begin(), position_.u.end());
      gradients.insert(gradients.end(), position_.gradient.begin(), position_.gradient.end());
    });
    const std::size_t size = position_.u.size();
    const std::size_t count = draws.size() / size;
    if (count < 3) return;
    metric_.fit_scales(draws, gradients);
    const bool whole = size <= Metric::kWidestSpace && (count > size + size / 2 || hubs_.empty());
    if (count <
        std::min<std::size_t>(2 * (whole || hubs_.empty() ? size : 2 * hubs_.size()) + 4, 40))
      return;

    Buffer<double> space;
    if (!whole && !hubs_.empty()) {
      space.assign(2 * hubs_.size() * size, 0.0);
      for_draws(kProbedDraws, [&] { probe_hubs(chain, space); });
    }
    // Directions may cost as much as the gradient does.
    const double affordable = 8 + 3 * potential_.work() / static_cast<double>(size);
    chain.work +=
        metric_.fit_directions(draws, gradients, space, static_cast<std::size_t>(affordable));
  }

  // The coordinates of the smallest declarations.
  void find_hubs() {
    constexpr std::size_t kMostHubs = 24;
    const std::vector<VarId>& owners = potential_.chart().owners;
    std::map<VarId, std::vector<std::size_t>> arrays;
    for (std::size_t i = 0; i < owners.size(); ++i)
      arrays[density_.array_of(owners[i]).range.first].push_back(i);
    for (std::size_t size = 1; size <= kMostHubs; ++size) {
      for (const auto& [first, own] : arrays) {
        if (own.size() == size && hubs_.size() + size <= kMostHubs)
          hubs_.insert(hubs_.end(), own.begin(), own.end());
      }
    }
  }

  // Where the others meet only through the hubs, all correlation lies in the span of the hubs' axes
  // and their columns of the Hessian.
  void probe_hubs(Chain& chain, std::span<double> space) {
    constexpr double kNudge = 0.01;
    const std::size_t size = position_.u.size();
    Position near = position_;
    for (std::size_t k = 0; k < hubs_.size(); ++k) {
      space[2 * k * size + hubs_[k]] = 1;
      near.u = position_.u;
      near.u[hubs_[k]] += kNudge * metric_.scale(hubs_[k]);
      chain.work += potential_.work();
      if (!std::isfinite(potential_.evaluate(near.u.data(), near.gradient.data()))) continue;
      for (std::size_t i = 0; i < size; ++i)
        space[(2 * k + 1) * size + i] +=
            (near.gradient[i] - position_.gradient[i]) * metric_.scale(i);
    }
  }

  const Density& density_;
  const Context& context_;
  double acceptance_;

  VarRanges state_;  // all that a chain changes
  Potential potential_;
  std::vector<std::size_t> hubs_;
  Metric metric_;
  Trajectory trajectory_;
  Position position_;
  bool current_ = false;  // whether the position is that of the potential's point
  double step_ = 0;
  StepTuner tuner_;
  Buffer<double> window_;  // rows of the state
  std::size_t window_begin_ = 0;
  int windows_ = 0;
  std::size_t undefined_ = 0;
};

}  // namespace

std::unique_ptr<Update> nuts_update(const Density& density, std::span<const VarId> numbers,
                                    std::span<const VarId> summed, NutsSettings settings,
                                    const Context& context) {
  return std::make_unique<NutsUpdate>(density, numbers, summed, settings, context);
}

}  // namespace sepset::continuous
