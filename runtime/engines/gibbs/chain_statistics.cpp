#include "runtime/engines/gibbs/chain_statistics.hpp"

#include <algorithm>
#include <cmath>

namespace sepset::mcmc {
namespace {

constexpr std::size_t kBatches = 8;

}  // namespace

SweepPlan::SweepPlan(const GibbsOptions& options, const Task& task)
    : chains(std::max<std::size_t>(options.chains, 1)),
      burn_in(options.dropped_sweeps()),
      draws(task.kind == Task::Kind::sample ? task.count : 0) {
  sweeps = std::max({options.kept_sweeps(), (draws + chains - 1) / chains, std::size_t{1}});
  batches = std::min(kBatches, sweeps / 2 * 2);
  if (batches > 0) batch_length = sweeps / batches;
}

std::size_t SweepPlan::sweep_of_draw(std::size_t draw) const {
  const std::size_t in_chain = (draws - draw % chains + chains - 1) / chains;
  return sweeps - 1 - (in_chain - 1 - draw / chains) * (sweeps / in_chain);
}

double SweepPlan::answer_bytes(const Task& task, double cells) const {
  const std::size_t row = task.measure != nullptr ? task.measure->count * sizeof(double)
                                                  : count_variables(task.targets) * sizeof(State);
  return cells * sizeof(double) + static_cast<double>(draws) * static_cast<double>(row);
}

Mixing::Mixing(const SweepPlan& plan)
    : ess(static_cast<double>(plan.chains * plan.sweeps)), long_enough(plan.batches == kBatches) {}

void Mixing::add(const SweepPlan& plan, const CountSums& sums) {
  const auto batches = static_cast<double>(plan.chains * plan.batches);
  const auto length = static_cast<double>(plan.batch_length);
  const double total = batches * length;
  if (sums.count <= 0 || sums.count >= total) return;
  const double p = sums.count / total;
  // The sample variance of the means of `count` runs of equal length.
  const auto variance_of_means = [&](double squares, double count) {
    const double run = total / count;
    return std::max(0.0, squares / (run * run) - count * p * p) / (count - 1);
  };

  const auto halves = static_cast<double>(2 * plan.chains);
  const double n = total / halves;
  // The floor is one stray count's worth, which keeps R-hat finite for chains that never move.
  const double within = std::max(p - sums.half_squares / (n * total), 0.5 / total);
  const double between = variance_of_means(sums.half_squares, halves);
  r_hat = std::max(r_hat, std::sqrt((n - 1) / n * (1 + between / within)));

  const double spread = variance_of_means(sums.batch_squares, batches);
  if (spread > 0) ess = std::min(ess, batches * p * (1 - p) / spread);
}

void Mixing::merge(const Mixing& other) {
  r_hat = std::max(r_hat, other.r_hat);
  ess = std::min(ess, other.ess);
}

bool Mixing::suffices() const { return long_enough && r_hat < kLargestRHat && ess >= kSmallestEss; }

}  // namespace sepset::mcmc
