#include "runtime/learning/methods/doubts.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "runtime/learning/likelihood/landscape.hpp"
#include "runtime/learning/methods/coordinates.hpp"
#include "runtime/learning/methods/matrices.hpp"

namespace sepset::learning {

std::vector<Doubt> find_uninformed(std::span<const ParameterBlock> blocks,
                                   std::span<const double> reach) {
  constexpr double kNothing = 1e-60;  // forward-backward leaves traces of 1e-100
  std::vector<Doubt> doubts;
  for (const ParameterBlock& block : blocks) {
    for (std::size_t i = block.first; i < block.end() && block.freedom() > 0; i += block.width()) {
      if (std::ranges::all_of(reach.subspan(i, block.width()),
                              [](double x) { return x < kNothing; }))
        doubts.push_back({Doubt::Kind::uninformed, i});
    }
  }
  return doubts;
}

std::vector<Doubt> find_unbounded(const Likelihood& likelihood, const Ascent& ascent,
                                  std::span<const double> probe, std::span<const double> reach,
                                  const Context& context) {
  std::vector<bool> numeric = likelihood.closed();
  numeric.flip();
  const std::vector<bool> has_prior = have_priors(likelihood.plan(), numeric.size());
  const Coordinates coordinates(likelihood.blocks(), numeric);
  const std::vector<double> units = coordinates.units(probe, reach);
  const std::vector<double> before = coordinates.of(ascent.landmark);
  const std::vector<double> x = coordinates.of(ascent.values);
  std::vector<double> further = x;
  for (std::size_t k = 0, b = 0; k < x.size(); ++k) {
    while (likelihood.blocks()[b].end() <= coordinates.place(k)) ++b;
    const ParameterBlock::Space space = likelihood.blocks()[b].space;
    const double moved = x[k] - before[k];
    const bool outwards = space == ParameterBlock::Space::real ||
                          (space == ParameterBlock::Space::positive && moved > 0);
    if (outwards && !has_prior[b] && std::abs(moved) > std::max(units[k], 0.02 * std::abs(x[k])))
      further[k] += 3 * moved;
  }
  if (further == x) return {};

  Ascent out{ascent.values};
  coordinates.set(further, out.values);
  ascend_by_lbfgs(likelihood, numeric, out, {60, 1e-12}, context);
  const double slack = 1e-6 + 1e-10 * std::abs(ascent.score.objective());
  if (out.failure || out.score.objective() < ascent.score.objective() - slack) return {};
  const std::vector<double> ended = coordinates.of(out.values);
  std::vector<Doubt> doubts;
  for (std::size_t k = 0; k < x.size(); ++k) {
    if (further[k] != x[k] && (ended[k] - x[k]) / (further[k] - x[k]) > 0.5) {
      doubts.push_back({Doubt::Kind::unbounded, coordinates.place(k)});
    }
  }
  return doubts;
}

std::vector<Doubt> find_extremes(const Likelihood& likelihood, const Surrogate& surrogate,
                                 const Context& context) {
  if (surrogate.centre().empty()) return {};
  const Pass pass = likelihood.evaluate(surrogate.centre(), Want::gradient, context);
  const std::span<const ParameterBlock> blocks = likelihood.blocks();
  const std::vector<bool> has_prior = have_priors(likelihood.plan(), blocks.size());
  std::vector<Doubt> doubts;
  for (std::size_t b = 0; b < blocks.size(); ++b) {
    if (has_prior[b] || blocks[b].space != ParameterBlock::Space::real) continue;
    for (std::size_t i = blocks[b].first; i < blocks[b].end(); ++i) {
      if (surrogate.is_extreme(i, pass.sums[i])) doubts.push_back({Doubt::Kind::unbounded, i});
    }
  }
  return doubts;
}

Boundaries find_boundaries(const Likelihood& likelihood, Ascent& ascent,
                           std::span<const double> sizes, Goal goal, const Context& context) {
  constexpr double kFarBelow = 3;  // as a logarithm
  constexpr double kLevel = 1e-3;
  int resumptions = 8;
  const Coordinates coordinates(likelihood.blocks(),
                                likelihood.plan().integrals.shaped_by(likelihood.blocks().size()));
  std::vector<Doubt> doubts;
  std::vector<double> inside = coordinates.of(ascent.values);
  for (std::size_t k = 0; k < coordinates.size();) {
    const std::size_t own = k++;
    if (!coordinates.is_logarithm(own)) continue;
    const ParameterBlock& block = coordinates.block_of(own);
    const double power = block.space == ParameterBlock::Space::covariance ? 0.5 : 1;
    const double natural = power * std::log(sizes[coordinates.place(own)]);
    std::vector<double> x = coordinates.of(ascent.values);
    if (x[own] > natural - kFarBelow) continue;
    const Pass top = likelihood.evaluate(ascent.values, Want::statistics, context);
    Ascent higher{ascent.values, top.score};
    std::vector<double> point = ascent.values;
    std::optional<bool> level;
    x[own] += std::numbers::ln2;
    for (double fall = 0; fall < kLevel && x[own] < natural; x[own] += 1) {
      coordinates.set(x, point);
      const Score score = likelihood.evaluate(point, Want::statistics, context).score;
      higher.offer(point, score);
      fall = top.score.objective() - 5 * top.allowance - score.objective();
      if (!level) level = fall < kLevel;
      if (fall < kLevel) inside[own] = x[own];
    }
    if (higher.score.objective() > top.score.objective() + 1e-6 + top.allowance &&
        resumptions-- > 0) {
      ascent.offer(higher.values, higher.score);
      ascend(likelihood, FitMethod::automatic, ascent, goal, context);
      if (ascent.failure) return {};
      doubts.clear();
      inside = coordinates.of(ascent.values);
      k = 0;
      continue;
    }
    const std::size_t index = parameter_at(block, coordinates.place(own));
    if (level == true && (doubts.empty() || doubts.back().index != index))
      doubts.push_back({Doubt::Kind::boundary, index});
  }
  Boundaries found{std::move(doubts), ascent.values};
  coordinates.set(inside, found.inside);
  return found;
}

std::vector<Doubt> find_spikes(const Likelihood& likelihood, std::span<const double> values,
                               const Context& context) {
  constexpr double kHandful = 10;
  constexpr double kNarrow = 0.1;
  if (!likelihood.plan().hidden) return {};
  const Pass pass = likelihood.evaluate(values, Want::statistics, context);
  std::vector<double> points(values.size());
  for (const Moments& moments : likelihood.moments()) {
    for (std::size_t cell = 0; cell < moments.spread.size() && !pass.failure; ++cell) {
      // A square's weight is a half for each point.
      const double count = 2 * moments.at(pass.sums, cell, 0, 0);
      if (count > 0) points[static_cast<std::size_t>(moments.spread[cell])] += count;
    }
  }
  std::vector<Doubt> doubts;
  for (const ParameterBlock& block : likelihood.blocks()) {
    const auto spread_at = [&](std::size_t i) {
      if (block.space != ParameterBlock::Space::covariance) return values[i];
      return cholesky(matrix_at(&values[i], block.order)).diagonal().minCoeff();
    };
    double widest = 0;
    for (std::size_t i = block.first; i < block.end(); i += block.width()) {
      if (points[i] > 0) widest = std::max(widest, spread_at(i));
    }
    for (std::size_t i = block.first; i < block.end(); i += block.width()) {
      const bool few = points[i] > 0 && points[i] < kHandful + static_cast<double>(block.order);
      if (few && spread_at(i) < kNarrow * widest) doubts.push_back({Doubt::Kind::narrow, i});
    }
  }
  return doubts;
}

}  // namespace sepset::learning
