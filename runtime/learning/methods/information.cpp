#include "runtime/learning/methods/information.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/learning/likelihood/landscape.hpp"
#include "runtime/learning/methods/hessian.hpp"

namespace sepset::learning {
namespace {

// sqrt(p (1 - p) / n)
void add_binomial_errors(const ParameterBlock& block, std::span<const double> values,
                         std::span<const double> statistics, std::vector<double>& errors) {
  for (std::size_t i = block.first; i < block.end(); i += block.order) {
    const double count = std::accumulate(&statistics[i], &statistics[i] + block.order,
                                         statistics[values.size() + i]);
    for (std::size_t k = i; k < i + block.order && count > 0; ++k) {
      if (values[k] > 0 && values[k] < 1)
        errors[k] = std::sqrt(values[k] * (1 - values[k]) / count);
    }
  }
}

// Returns whether the ascent has moved so far that the Hessian is out of date.
bool take_newton_step(const Likelihood& likelihood, const Hessian& hessian, Ascent& ascent,
                      Goal goal, const Context& context) {
  constexpr double kNear = 1e-4;
  const double before = ascent.score.objective();
  const bool saddle = hessian.is_saddle();
  const double floor = 1e-14 * std::abs(before);
  for (double share = 1; (saddle || hessian.decrement() > floor) && std::abs(share) > 0.01;
       share *= saddle ? -0.5 : 0.25) {
    const std::vector<double> point = hessian.stepped(share);
    if (ascent.offer(point, likelihood.evaluate(point, Want::gradient, context).score)) break;
  }
  if (saddle && ascent.score.objective() > before)
    ascend(likelihood, FitMethod::automatic, ascent, goal, context);
  ascent.converged = !saddle && hessian.decrement() < 10 * kNear;
  return ascent.score.objective() > before + kNear && !ascent.failure;
}

}  // namespace

Information observe_information(const Likelihood& likelihood, Ascent& ascent,
                                std::span<const Doubt> doubts, std::optional<Goal> polish,
                                const Context& context) {
  const std::span<const ParameterBlock> blocks = likelihood.blocks();
  Information information{std::vector(ascent.values.size(), formula::kNaN)};
  std::vector<bool> curved(blocks.size(), true);
  Buffer<double> statistics;
  for (std::size_t b = 0; b < blocks.size() && !likelihood.plan().hidden; ++b) {
    if (!likelihood.closed()[b] || !blocks[b].holds_chances()) continue;
    if (statistics.empty())
      statistics = likelihood.evaluate(ascent.values, Want::statistics, context).sums;
    add_binomial_errors(blocks[b], ascent.values, statistics, information.standard_errors);
    curved[b] = false;
  }

  std::vector<bool> held(ascent.values.size());
  for (const Doubt& doubt : doubts) {
    std::fill_n(held.begin() + static_cast<std::ptrdiff_t>(doubt.index),
                block_at(blocks, doubt.index).width(), true);
  }
  const Coordinates coordinates(blocks, curved);
  constexpr int kMostSteps = 8;
  const bool smooth = coordinates.size() > 0 && !has_kinks(likelihood.plan());
  for (int step = 1; smooth; ++step) {
    Hessian hessian(likelihood, coordinates, ascent.values, held);
    if (!hessian.compute(context)) break;
    if (polish && take_newton_step(likelihood, hessian, ascent, *polish, context) &&
        step < kMostSteps)
      continue;
    if (ascent.converged) hessian.add_errors(information);
    break;
  }

  const auto index = &Doubt::index;
  std::ranges::sort(information.unidentified, {}, index);
  information.unidentified.erase(std::ranges::unique(information.unidentified, {}, index).begin(),
                                 information.unidentified.end());
  if (std::ranges::all_of(information.standard_errors, [](double e) { return std::isnan(e); })) {
    information.standard_errors.clear();
  }
  return information;
}

}  // namespace sepset::learning
