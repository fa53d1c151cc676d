#include "runtime/learning/likelihood/integrals.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/support/parallel.hpp"

namespace sepset::learning {
namespace {

using Job = GaussianForm::Job;

// The stripes depend on the stacks alone, and so does the order of every sum.
Pass sum_stacks(std::span<const GaussianStack> stacks, std::span<const double> values,
                std::optional<Job> job, const Context& context) {
  const std::size_t size =
      values.size() * (job == Job::couplings ? GaussianForm::kCouplingBand : 1);
  constexpr std::size_t kMostStripes = 16;
  const std::size_t grain = (stacks.size() + kMostStripes - 1) / kMostStripes;
  std::vector<Pass> parts((stacks.size() + grain - 1) / grain, {{0, 0}, Buffer<double>(size, 0.0)});
  parallel_for(context, stacks.size(), grain, [&](std::size_t begin, std::size_t end) {
    Pass& part = parts[begin / grain];
    for (std::size_t s = begin; s < end && !part.failure; ++s)
      stacks[s].add_to(part, values, job, context);
  });
  for (const Pass& part : std::span(parts).subspan(1)) parts[0].add(part, size);
  return std::move(parts[0]);
}

// A factor by itself may overstate a curvature by many orders, since its hidden numbers make up for
// a change together with their neighbours. Where there are few numbers, differences find it out.
void measure_curvatures(std::span<const GaussianStack> stacks,
                        std::span<const ParameterBlock> blocks, std::span<const double> values,
                        Buffer<double>& curvatures, const Context& context) {
  using Space = ParameterBlock::Space;
  const Pass here = sum_stacks(stacks, values, Job::gradient, context);
  std::vector<double> moved(values.begin(), values.end());
  for (const ParameterBlock& block : blocks) {
    if (block.space != Space::real && block.space != Space::positive) continue;
    for (std::size_t i = block.first; i < block.end(); ++i) {
      if (!(curvatures[i] > 0)) continue;
      constexpr double kShare = 0.01;
      const double v = values[i];
      const double step = block.space == Space::real ? 0.1 / std::sqrt(curvatures[i]) : kShare * v;
      moved[i] += step;
      const Pass there = sum_stacks(stacks, moved, Job::gradient, context);
      moved[i] = v;
      if (here.failure || there.failure) continue;
      double size = std::abs(there.sums[i] - here.sums[i]) / step;
      if (block.space == Space::positive) {
        // By its logarithm, in which no step should be much longer than 1.
        const double change = (there.sums[i] * (1 + kShare) - here.sums[i]) / kShare;
        size = std::max(std::abs(change), std::abs(here.sums[i])) / v;
      }
      curvatures[i] = std::max(size, 1e-10 * curvatures[i]);
    }
  }
}

}  // namespace

std::vector<bool> Integrals::reads(std::size_t blocks) const {
  std::vector<bool> flags = elsewhere.read;
  flags.resize(blocks);
  for (const GaussianForm& form : forms) {
    for (const std::uint32_t b : form.blocks()) flags[b] = true;
  }
  return flags;
}

std::vector<bool> Integrals::shaped_by(std::size_t blocks) const {
  std::vector<bool> flags = elsewhere.shaping;
  flags.resize(blocks);
  for (const GaussianForm& form : forms) {
    for (const std::uint32_t b : form.shaping_blocks()) flags[b] = true;
  }
  return flags;
}

bool Integrals::read_few(std::span<const ParameterBlock> blocks) const {
  constexpr std::size_t kFew = 24;
  const std::vector<bool> read = reads(blocks.size());
  std::size_t count = 0;
  for (std::size_t b = 0; b < blocks.size(); ++b) count += read[b] ? blocks[b].size() : 0;
  return count <= kFew;
}

Buffer<double> Integrals::couplings(std::span<const double> values, const Context& context) const {
  if (stacks.empty()) return Buffer<double>(values.size() * GaussianForm::kCouplingBand, 0.0);
  return sum_stacks(stacks, values, Job::couplings, context).sums;
}

void Integrals::add_to(Pass& pass, std::span<const ParameterBlock> blocks,
                       std::span<const double> values, Want want, const Context& context) const {
  if (stacks.empty()) return;
  const Job job = want == Want::gradient ? Job::gradient
                  : want == Want::reach  ? Job::reach
                                         : Job::sizes;
  Pass own = sum_stacks(stacks, values,
                        want == Want::statistics ? std::nullopt : std::optional(job), context);
  if (want == Want::curvature && !own.failure && read_few(blocks))
    measure_curvatures(stacks, blocks, values, own.sums, context);
  pass.add(own, own.sums.size());
}

}  // namespace sepset::learning
