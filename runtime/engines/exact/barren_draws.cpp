#include "runtime/engines/exact/barren_draws.hpp"

#include <cmath>

#include "runtime/engines/exact/tree/calibration.hpp"
#include "runtime/graph/absorb.hpp"

namespace sepset::exact {

BarrenDraws::BarrenDraws(const Network& network, std::span<const VarId> barren)
    : network_(network), barren_(barren) {
  for (const VarId v : barren) {
    const FactorGroup& group = network.group(network.conditional_of[v]);
    const Sparsity* const sparsity = group.tables.sparsity.get();
    if (sparsity == nullptr || listings_.contains(sparsity)) continue;
    Box whole{std::vector<State>(group.arity(), 0), group.shape};
    for (State& high : whole.highs) --high;
    listings_.try_emplace(sparsity, *sparsity, whole, true);
  }
}

void BarrenDraws::draw(const Random& random, std::span<State> states) const {
  Buffer<double> weights;
  for (std::size_t left = barren_.size(); left > 0; --left) {
    const VarId v = barren_[left - 1];
    const Index factor = network_.conditional_of[v];
    const Tables& tables = network_.group(factor).tables;
    const Index place = network_.place_in_group(factor);
    states[v] = 0;
    if (tables.sparsity) {
      if (network_.cardinality[v] > 1)
        states[v] = draw_sparse(factor, states, random.uniform_at(v));
      continue;
    }
    const std::size_t start = entry_of(network_.group(factor), network_.scopes[factor], states);
    std::span<const double> row = tables.stored(place).subspan(start, network_.cardinality[v]);
    if (tables.scale == Tables::Scale::energy) {
      weights.clear();
      for (const double energy : row)
        weights.push_back(std::exp(-tables.multiplier(place) * energy));
      row = weights;
    }
    states[v] = static_cast<State>(pick_weighted(row, random.uniform_at(v)));
  }
}

// The states keep their order, so that the draw is that of the dense table.
State BarrenDraws::draw_sparse(Index factor, std::span<const State> states, double uniform) const {
  const Tables& tables = network_.group(factor).tables;
  const auto weight_at = [&](std::size_t place) {
    const double number = tables.numbers(network_.place_in_group(factor))[place];
    return tables.scale == Tables::Scale::weight ? number : std::exp(-number);
  };
  Box row;
  for (const VarId v : network_.scopes[factor]) {
    if (network_.cardinality[v] > 1) row.lows.push_back(states[v]);
  }
  row.highs = row.lows;
  const State count = network_.group(factor).shape.back();
  row.highs.back() = count - 1;
  std::vector<std::pair<State, double>> listed;
  listings_.at(tables.sparsity.get())
      .for_each_entry_in(row, [&](std::span<const State> x, std::size_t place) {
        listed.emplace_back(x.back(), weight_at(place));
      });
  std::ranges::sort(listed);
  const double background = weight_at(Sparsity::kBackground);
  std::vector<double> weights(background > 0 ? count : listed.size(), background);
  for (std::size_t i = 0; i < listed.size(); ++i)
    weights[background > 0 ? listed[i].first : i] = listed[i].second;
  const std::size_t chosen = pick_weighted(weights, uniform);
  return background > 0 ? static_cast<State>(chosen) : listed[chosen].first;
}

}  // namespace sepset::exact
