#include "runtime/graph/factor_graph.hpp"

#include <algorithm>

namespace sepset {

VarId FactorGraph::add_block(VarId count, State cardinality, std::uint32_t cols,
                             VariableBlock::Role role, std::uint32_t slices) {
  const VarId first = variable_count();
  if (count > 0) blocks.push_back({{first, count}, cardinality, cols, role, slices});
  if (!clamped.empty()) clamped.resize(variable_count(), kFree);
  return first;
}

FactorGroup& FactorGraph::add_factor(std::span<const VarId> scope, Tables::Scale scale,
                                     Buffer<double> table) {
  FactorGroup& group = groups.emplace_back();
  for (const VarId v : scope) {
    group.scope.push_back(IndexColumn::single(v));
    group.shape.push_back(block_of(v).cardinality);
  }
  group.tables = Tables::shared(scale, std::move(table));
  return group;
}

void FactorGraph::clamp(VarId v, State state) {
  if (clamped.empty()) clamped.assign(variable_count(), kFree);
  clamped[v] = state;
}

std::size_t FactorGraph::factor_count() const {
  std::size_t total = 0;
  for (const FactorGroup& group : groups) total += group.count;
  return total;
}

const VariableBlock& FactorGraph::block_of(VarId v) const {
  return *std::ranges::upper_bound(blocks, v, {}, [](const auto& b) { return b.range.end(); });
}

std::vector<State> FactorGraph::cardinalities() const {
  std::vector<State> result;
  result.reserve(variable_count());
  for (const VariableBlock& block : blocks) {
    result.insert(result.end(), block.range.count, block.cardinality);
  }
  return result;
}

double energy_of(const FactorGraph& graph, std::span<const State> states) {
  for (std::size_t v = 0; v < graph.clamped.size(); ++v) {
    if (graph.clamped[v] != kFree && graph.clamped[v] != states[v]) return kInfinity;
  }
  // Summing a batch at a time keeps the rounding error of millions of terms small. Huge terms are
  // summed apart, since each would round all that follow it.
  constexpr double kHuge = 1e6;
  constexpr std::size_t kBatch = 1024;
  std::array<VarId, kBatch> variables{};
  std::array<std::size_t, kBatch> entries{};
  double total = 0;
  long double huge = 0;
  const auto add = [&](double& sum, double energy) {
    if (std::abs(energy) < kHuge) {
      sum += energy;
    } else {
      huge += energy;
    }
  };
  add(total, graph.constant_energy);
  for (const FactorGroup& group : graph.groups) {
    for (std::size_t begin = 0; begin < group.count; begin += kBatch) {
      const std::size_t size = std::min(kBatch, group.count - begin);
      std::fill_n(entries.begin(), size, 0);
      for (std::size_t c = 0; c < group.arity(); ++c) {
        group.scope[c].read(begin, {variables.data(), size});
        for (std::size_t i = 0; i < size; ++i) {
          entries[i] = entries[i] * group.shape[c] + states[variables[i]];
        }
      }
      double sum = 0;
      for (std::size_t i = 0; i < size; ++i) {
        const double energy = group.tables.energy(begin + i, entries[i]);
        if (energy == kInfinity) return kInfinity;
        add(sum, energy);
      }
      total += sum;
    }
  }
  return static_cast<double>(huge + total);
}

}  // namespace sepset
