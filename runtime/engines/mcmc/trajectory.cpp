#include "runtime/engines/mcmc/trajectory.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/distributions/draws.hpp"
#include "runtime/engines/mcmc/leapfrog_kernels.hpp"

namespace sepset::continuous {

struct Trajectory::Walk {
  const Dynamics& dynamics;
  Random& random;
  double start;  // the Hamiltonian
  End* end = nullptr;
  double step = 0;    // with its sign
  double weight = 0;  // of the fresh piece
  double error = 0;   // of the Hamiltonian, at the last step
  Result result;
};

Trajectory::Trajectory(std::size_t dimension)
    : ends_(2, {Position(dimension), Buffer<double>(dimension, 0.0)}),
      fresh_{ends_[0].momentum, ends_[0].momentum, ends_[0].momentum},
      sum_(fresh_.sum),
      joint_(fresh_.sum),
      proposal_(dimension) {
  pieces_.assign(kDeepest, fresh_);
}

bool Trajectory::leap(Walk& walk) {
  constexpr double kDivergence = 1000;
  constexpr double kSteady = 10;
  constexpr double kLargestExponent = 300;  // met only far from the posterior's bulk
  auto& [position, momentum] = *walk.end;
  const std::size_t size = momentum.size();
  const Dynamics& dynamics = walk.dynamics;
  ++walk.result.steps;
  add_scaled(-walk.step / 2, position.gradient.data(), size, momentum.data());
  dynamics.metric.advance(walk.step, momentum.data(), position.u.data());
  position.energy = dynamics.potential.evaluate(position.u.data(), position.gradient.data());
  if (!std::isfinite(position.energy)) {
    // A steady trajectory that runs into a wall has not diverged.
    walk.result.diverged = position.energy != kInfinity || walk.error > kSteady;
    walk.result.undefined = std::isnan(position.energy);
    return false;
  }
  dynamics.metric.whiten(position.gradient.data());
  add_scaled(-walk.step / 2, position.gradient.data(), size, momentum.data());
  walk.error =
      position.energy + inner_product(momentum.data(), momentum.data(), size) / 2 - walk.start;
  if (const bool sound = walk.error < kDivergence; !sound) {
    walk.result.diverged = true;
    return false;
  }
  const double weight = std::exp(std::min(-walk.error, kLargestExponent));
  walk.result.acceptance += std::min(weight, 1.0);
  walk.weight += weight;
  if (walk.random.uniform() * walk.weight < weight) proposal_ = position;
  return true;
}

bool Trajectory::extend(Walk& walk, int depth, Piece& piece) {
  const Buffer<double>& momentum = walk.end->momentum;
  const std::size_t size = momentum.size();
  if (depth <= 1) {
    if (!leap(walk)) return false;
    piece.first = momentum;
    if (depth == 0) {
      piece.sum = piece.last = momentum;
      return true;
    }
    if (!leap(walk)) return false;
    piece.last = momentum;
    const double* const a = piece.first.data();
    const double* const b = piece.last.data();
    return !turns_back({a, a, a}, {b, b, b}, size, piece.sum.data());
  }
  constexpr double kWorkBetweenLooks = 1e6;
  if (walk.dynamics.potential.work() * (1 << depth) > kWorkBetweenLooks &&
      walk.dynamics.context.should_stop()) {
    return false;
  }
  Piece& later = pieces_[depth];
  if (!extend(walk, depth - 1, piece) || !extend(walk, depth - 1, later)) return false;
  const bool turns =
      turns_back({piece.first.data(), piece.last.data(), piece.sum.data()},
                 {later.first.data(), later.last.data(), later.sum.data()}, size, piece.sum.data());
  piece.last.swap(later.last);
  return !turns;
}

Trajectory::Result Trajectory::run(const Dynamics& dynamics, Position& position, Random& random) {
  const std::size_t size = sum_.size();
  for (double& p : sum_) p = distributions::draw_normal(random);
  for (End& end : ends_) {
    end.position = position;
    end.momentum = sum_;
  }
  Walk walk{dynamics, random, position.energy + inner_product(sum_.data(), sum_.data(), size) / 2};
  double weight = 1;
  for (int depth = 0; depth < dynamics.depth; ++depth) {
    const std::uint32_t side = random.below(2);
    walk.end = &ends_[side];
    walk.step = side == 0 ? -dynamics.step : dynamics.step;
    walk.weight = 0;
    joint_ = walk.end->momentum;
    if (!extend(walk, depth, fresh_)) break;
    if (random.uniform() * weight < walk.weight) std::swap(position, proposal_);
    weight += walk.weight;
    if (turns_back({ends_[1 - side].momentum.data(), joint_.data(), sum_.data()},
                   {fresh_.first.data(), fresh_.last.data(), fresh_.sum.data()}, size,
                   sum_.data())) {
      break;
    }
  }
  walk.result.acceptance /= static_cast<double>(std::max<std::size_t>(walk.result.steps, 1));
  return walk.result;
}

}  // namespace sepset::continuous
