#include "runtime/engines/importance/annealing.hpp"

#include <algorithm>

#include "runtime/support/memory.hpp"

namespace sepset::importance {
namespace {

constexpr std::size_t kMeasuringChains = 3;
constexpr std::size_t kFewestGroups = 8;
constexpr double kFewestSteps = 32;
constexpr std::size_t kStepsPerTally = 4;   // after the cooling, for the cells
constexpr std::size_t kFewestStarts = 256;  // particles that look for feasible states

reduced::ReducedGraph reduce_for_moves(const exact::LogModel& model, const Context& context) {
  FactorGraph graph = model.to_graph();
  // Only as hints, of which variable follows the others.
  for (std::size_t f = 0; f < graph.groups.size(); ++f) {
    graph.groups[f].conditional = model.conditional[f];
  }
  return reduced::reduce(graph, context);
}

}  // namespace

Annealing::Annealing(const exact::LogModel& model, const exact::Cells& cells,
                     std::span<const Index> order, const Context& context)
    : model_(model),
      cells_(cells),
      order_(order),
      context_(context),
      graph_(reduce_for_moves(model, context)),
      tempering_(graph_, context) {}

double Annealing::least_work() const {
  const double measuring = measured_ ? 0 : kMeasuringChains * tempering_.sweeps_to_measure();
  return tempering_.work() * (measuring + kFewestGroups * kFewestSteps);
}

double Annealing::start(std::size_t count, States& states, Random random) const {
  if (feasible_) {
    return feasible_->particles().draw(std::max(4 * count, kFewestStarts), count, states, random,
                                       context_);
  }
  states.assign(count, model_.shape.cardinality);
  for (std::vector<State>& x : states) {
    for (State& state : x) state = static_cast<State>(random.below(state));
  }
  double log_count = 0;
  for (const State cardinality : model_.shape.cardinality) log_count += std::log(cardinality);
  return log_count;
}

std::optional<Estimate> Annealing::estimate(double work, Random random) {
  constexpr double kShareOfStart = 0.02;
  if (model_.has_zeros && !feasible_) {
    support_ = model_.support();
    std::vector<Index> all(order_.begin(), order_.end());
    everything_ = exact::Cells(support_, std::move(all), false);
    feasible_.emplace(support_, everything_,
                      choose_join_graph(support_.shape, order_, {}, kShareOfStart * work, context_),
                      exact::Propagation::Rule::bound, 4, context_);
  }
  if (!measured_) {
    States starts;
    if (start(kMeasuringChains, starts, random.keyed(0)) == -kInfinity) return std::nullopt;
    tempering_.measure(std::move(starts), random.keyed(1));
    measured_ = true;
    work -= kMeasuringChains * tempering_.sweeps_to_measure() * tempering_.work();
  }
  // Steps enough for weights of variance 1/2, and then as many particles as the work allows.
  const double per_step = tempering_.work() * (cells_.size == 0 ? 1 : 1 + 1.0 / kStepsPerTally);
  const double wanted = std::max(kFewestSteps, 2 * std::pow(tempering_.length(), 2));
  const double sweeps = work / per_step;
  const std::size_t groups = sweeps < wanted * Quota::kGroups ? kFewestGroups : Quota::kGroups;
  const double room = memory_left(context_) / Quota::kGroups / (64 + 16.0 * model_.shape.size());
  Quota quota = Quota::of(sweeps / wanted, std::min(room, 1024.0), groups);
  const auto steps = static_cast<std::size_t>(std::max(kFewestSteps, sweeps / quota.draws()));
  quota.looks = steps / kStepsPerTally;
  const auto one = [&](Random own) { return run(quota.particles, steps, own); };
  std::optional<Estimate> result = replicate(quota, cells_.size, random.keyed(2), one, context_);
  if (!result) return result;
  result->work = quota.draws() * static_cast<double>(steps) * per_step;
  return result;
}

Replicate Annealing::run(std::size_t count, std::size_t steps, Random random) const {
  constexpr double kResampleBelow = 0.7;
  States states;
  const double log_count = start(count, states, random.keyed(0));
  Replicate result{log_count, Buffer<double>(cells_.size, 0.0)};
  if (log_count == -kInfinity) return result;
  Weights weights(count);
  reduced::Moves::Scratch scratch;
  double coldness = 0;
  const std::size_t tallies = cells_.size == 0 ? 0 : 1 + steps / kStepsPerTally;
  for (std::size_t step = 1; step <= steps + tallies; ++step) {
    const Random now = random.keyed(step);
    if (step <= steps) {
      const double next =
          tempering_.coldness_at(static_cast<double>(step) / static_cast<double>(steps));
      for (std::size_t i = 0; i < count; ++i) {
        weights.logs[i] -= (next - coldness) * graph_.energy(states[i]);
      }
      coldness = next;
      if (weights.normalize() < kResampleBelow) {
        const States old = states;
        const std::vector<std::uint32_t> ancestors = weights.resample(count, now.uniform_at(count));
        for (std::size_t i = 0; i < count; ++i) states[i] = old[ancestors[i]];
      }
    }
    for (std::size_t i = 0; i < count; ++i) {
      if (i % 16 == 0) context_.throw_if_stopped();
      tempering_.sweep(states[i], now.keyed(i), coldness, scratch);
      if (step <= steps) continue;
      cells_.tally([&](Index v) { return states[i][v]; },
                   weights.shares()[i] / static_cast<double>(tallies), result.cells.data());
    }
  }
  result.log_z += weights.log_z() - graph_.constant_energy;
  return result;
}

}  // namespace sepset::importance
