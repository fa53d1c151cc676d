#include "runtime/engines/importance/replicates.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/elimination/tables/kernels.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::importance {
namespace {

// The sum of some runs.
struct Pool : exact::Sums {
  double runs = 0;

  void take(const exact::Sums& sums, double count) {
    add(sums.log_z, sums.cells);
    runs += count;
  }
  [[nodiscard]] double log_mean() const { return log_z - std::log(runs); }
};

// Where the groups' ln Z spread widely, their mean of Z is mostly too low, by more than the
// jackknife shows. If they are normal, the truth is their median plus half their variance. That is
// judged by the upper half, since the lowest count for nothing. A normal tail is not trusted far
// past what was seen.
double likely_shortfall(std::span<const Pool> groups, double log_z) {
  std::vector<double> logs;
  for (const Pool& group : groups) {
    if (group.log_z > -kInfinity) logs.push_back(group.log_mean());
  }
  std::ranges::sort(logs);
  const double median = (logs[logs.size() / 2] + logs[(logs.size() - 1) / 2]) / 2;
  const double usual_highest = 0.64 * std::log(static_cast<double>(logs.size()));  // in deviations
  const double deviation = (logs.back() - median) / usual_highest;
  return std::clamp(median + deviation * deviation / 2 - log_z, 0.0, 3 * deviation);
}

Estimate pool_groups(std::span<const Pool> groups) {
  const auto all_but = [&](std::size_t left_out) {
    Pool pool;
    for (std::size_t g = 0; g < groups.size(); ++g) {
      if (g != left_out) pool.take(groups[g], groups[g].runs);
    }
    return pool;
  };
  const Pool all = all_but(groups.size());
  Estimate estimate{.log_z = all.log_mean(),
                    .cells = all.cells,
                    .errors = Buffer<double>(all.cells.size(), 0.0),
                    .draws = all.runs};
  const auto count = static_cast<double>(groups.size());
  double squared_shares = 0;
  for (std::size_t g = 0; g < groups.size(); ++g) {
    const Pool rest = all_but(g);
    estimate.log_z_error += std::pow(rest.log_mean() - estimate.log_z, 2);
    for (std::size_t i = 0; i < all.cells.size(); ++i) {
      estimate.errors[i] += std::pow(rest.cells[i] - all.cells[i], 2);
    }
    squared_shares += std::exp(2 * (groups[g].log_z - all.log_z));
  }
  estimate.log_z_error = std::hypot(std::sqrt(estimate.log_z_error * (count - 1) / count),
                                    likely_shortfall(groups, estimate.log_z));
  for (double& error : estimate.errors) error = std::sqrt(error * (count - 1) / count);
  constexpr double kLeastEffectiveShare = 0.4;
  estimate.balanced = 1 / squared_shares >= kLeastEffectiveShare * count;
  return estimate;
}

}  // namespace

std::optional<double> distance_if_borne_out(std::span<const double> beliefs,
                                            const Estimate& estimate) {
  if (beliefs.empty()) return std::nullopt;
  double distance = 0;
  double squares = 0;
  double variances = 0;
  for (std::size_t i = 0; i < beliefs.size(); ++i) {
    const double gap = std::abs(beliefs[i] - estimate.cells[i]);
    if (gap > 3 * estimate.cell_error || gap > 10 * estimate.errors[i]) return std::nullopt;
    distance = std::max(distance, gap);
    squares += gap * gap;
    variances += estimate.errors[i] * estimate.errors[i];
  }
  // Up to twice the variance, the beliefs are the nearer of the two.
  return squares <= 2 * variances ? std::optional(distance) : std::nullopt;
}

Quota Quota::of(double draws, double most_particles, std::size_t groups) {
  const double each = std::max(1.0, std::floor(draws / static_cast<double>(groups)));
  const double runs = std::ceil(each / std::max(1.0, most_particles));
  return {groups, static_cast<std::size_t>(runs), static_cast<std::size_t>(each / runs)};
}

std::optional<Estimate> replicate(const Quota& quota, std::size_t cells, Random random,
                                  FunctionRef<Replicate(Random)> run, const Context& context) {
  context.require_memory(static_cast<double>((2 * quota.groups + 4) * cells * sizeof(double)),
                         "importance sampling");
  std::vector<Pool> groups(quota.groups);
  for (std::size_t r = 0; r < quota.runs && !context.should_stop(); ++r) {
    parallel_for(context, groups.size(), 1, [&](std::size_t g, std::size_t /*end*/) {
      try {
        groups[g].take(run(random.keyed(g).keyed(r)), 1);
      } catch (const NoAnswer& error) {
        if (error.reason() != NoAnswer::Reason::stopped) throw;
      }
    });
    context.report("sampling", static_cast<double>(r + 1) / static_cast<double>(quota.runs));
  }
  std::erase_if(groups, [](const Pool& group) { return group.runs == 0; });
  const auto is_alive = [](const Pool& group) { return group.log_z > -kInfinity; };
  if (std::ranges::count_if(groups, is_alive) < 2) return std::nullopt;
  Estimate estimate = pool_groups(groups);
  estimate.draws *= static_cast<double>(quota.particles);
  estimate.stopped = estimate.draws < quota.draws();
  // What no draw fell in may still have the probability of one draw.
  for (double& error : estimate.errors) {
    error = std::max(error, 1 / std::max(2.0, estimate.draws * static_cast<double>(quota.looks)));
    estimate.cell_error = std::max(estimate.cell_error, error);
  }
  return estimate;
}

void attempt(FunctionRef<void()> work) {
  try {
    work();
  } catch (const NoAnswer& error) {
    if (error.reason() == NoAnswer::Reason::impossible) throw;
  }
}

double Weights::normalize() {
  const std::size_t count = logs.size();
  double peak = 0;
  exact::collapse(exact::Runs::single(count, true), exact::Reduce::max, logs.data(), false, &peak);
  log_z_ = peak;
  if (peak == -kInfinity) return 0;
  shares_.resize(count);
  for (std::size_t i = 0; i < count; ++i) shares_[i] = logs[i] - peak;
  exact::exponentiate(shares_.data(), count, shares_.data());
  double sum = 0;
  double squares = 0;
  for (const double weight : shares_) {
    sum += weight;
    squares += weight * weight;
  }
  const double scale = 1 / sum;
  for (double& weight : shares_) weight *= scale;
  log_z_ += std::log(sum / static_cast<double>(count));
  return sum * sum / squares / static_cast<double>(count);
}

std::vector<std::uint32_t> Weights::resample(std::size_t count, double uniform) {
  std::vector<std::uint32_t> ancestors;
  ancestors.reserve(count);
  double reached = 0;
  std::uint32_t last = 0;
  for (std::uint32_t i = 0; i < shares_.size(); ++i) {
    if (shares_[i] > 0) last = i;
    reached += shares_[i] * static_cast<double>(count);
    while (ancestors.size() < count && static_cast<double>(ancestors.size()) + uniform < reached) {
      ancestors.push_back(i);
    }
  }
  ancestors.resize(count, last);
  logs.assign(count, log_z_);
  shares_.assign(count, 1 / static_cast<double>(count));
  return ancestors;
}

}  // namespace sepset::importance
