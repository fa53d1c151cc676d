#include "compiler/estimation/tilting.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/engines/exact/exact.hpp"
#include "runtime/graph/prune.hpp"

namespace sepset {
namespace {

constexpr std::array kForcedStates{1.0, 4.0, 16.0};  // about so many rare ones in a draw

std::size_t distinct_tables(const FactorGroup& group) {
  return group.tables.layout == Tables::Layout::shared ? 1 : group.count;
}

// The least probability of a state, where a draw is to have `forced` rare ones in the group.
double floor_for(const FactorGroup& group, double forced) {
  return std::min(1.0, forced / static_cast<double>(group.count)) / group.shape.back();
}

bool is_worth_raising(const FactorGroup& group) {
  constexpr double kRare = 0.02;
  constexpr std::size_t kMostWrittenOut = 1U << 20;  // raising makes a table dense
  if (!group.conditional || (group.tables.sparsity && group.tables.size > kMostWrittenOut))
    return false;
  const double least = -std::log(std::min(kRare, floor_for(group, kForcedStates.back())));
  for (std::size_t i = 0; i < distinct_tables(group); ++i) {
    for (std::size_t place = 0; place < group.tables.numbers(i).size(); ++place) {
      const double energy = group.tables.energy_at(i, place);
      if (energy > least && energy < kInfinity) return true;
    }
  }
  return false;
}

// Returns ln(new / old) of each entry.
Buffer<double> raise_to(double floor, FactorGroup& group) {
  const auto states = static_cast<std::size_t>(group.shape.back());
  const std::size_t size = group.tables.size;
  Buffer<double> weights(distinct_tables(group) * size);
  Buffer<double> log_ratios(weights.size());
  for (std::size_t row = 0; row < weights.size(); row += states) {
    double total = 0;
    for (std::size_t at = row; at < row + states; ++at) {
      const double energy = log_ratios[at] = group.tables.energy(at / size, at % size);
      total += weights[at] = energy < kInfinity ? std::max(std::exp(-energy), floor) : 0;
    }
    for (std::size_t at = row; at < row + states; ++at) {
      if (weights[at] > 0) log_ratios[at] += std::log(weights[at] /= total);
    }
  }
  group.tables = weights.size() == size
                     ? Tables::shared(Tables::Scale::weight, std::move(weights))
                     : Tables::packed(Tables::Scale::weight, size, std::move(weights));
  return log_ratios;
}

double exact_log_z(const FactorGraph& graph, const Context& context) {
  const Task task{.kind = Task::Kind::log_z};
  return solve_jt(graph, {&task, 1}, {}, context).front().log_z;
}

}  // namespace

Tilting::Tilting(const FactorGraph& graph, VarRanges targets, bool raises, const Context& context)
    : components_{{prune_barren(graph, targets)}}, variables_(std::move(targets)) {
  constexpr double kOwnShare = 0.5;
  const std::vector<FactorGroup>& groups = components_[0].graph.groups;
  for (std::size_t g = 0; g < groups.size() && raises; ++g) {
    if (is_worth_raising(groups[g])) raised_.push_back(g);
  }
  if (raised_.empty()) return;
  components_[0].share = kOwnShare;
  components_[0].log_z = exact_log_z(components_[0].graph, context);
  for (const double forced : kForcedStates) {
    add_component(forced, (1 - kOwnShare) / kForcedStates.size(), context);
  }
  place_variables();
}

// The groups share the forced states alike, so that a common cause is not lost among its effects.
void Tilting::add_component(double forced, double share, const Context& context) {
  Component copy{components_[0].graph, share};
  for (const std::size_t g : raised_) {
    FactorGroup& group = copy.graph.groups[g];
    const auto entries = static_cast<double>(distinct_tables(group) * group.tables.size);
    context.require_memory(2 * entries * sizeof(double), "the tables of rare states");
    copy.log_ratios.push_back(
        raise_to(floor_for(group, forced / static_cast<double>(raised_.size())), group));
  }
  copy.log_z = exact_log_z(copy.graph, context);
  components_.push_back(std::move(copy));
}

void Tilting::place_variables() {
  const FactorGraph& graph = components_[0].graph;
  std::vector<std::optional<std::size_t>> place(graph.variable_count());
  std::size_t next = 0;
  for_each_variable(variables_, [&](VarId v) { place[v] = next++; });
  for (const std::size_t g : raised_) {
    const FactorGroup& group = graph.groups[g];
    for_each_scope(group.scope, group.count, [&](std::size_t, std::span<const VarId> scope) {
      for (const VarId v : scope) {
        if (!place[v]) {
          place[v] = next++;
          variables_.push_back({v, 1});
        }
        places_.push_back(*place[v]);
      }
    });
  }
}

double Tilting::weight(std::span<const State> draw) const {
  const Component& own = components_[0];
  std::array<double, kForcedStates.size() + 1> logs{};
  const std::size_t* place = places_.data();
  for (std::size_t r = 0; r < raised_.size(); ++r) {
    const FactorGroup& group = own.graph.groups[raised_[r]];
    const std::size_t stride = distinct_tables(group) > 1 ? group.tables.size : 0;
    for (std::size_t i = 0; i < group.count; ++i) {
      std::size_t entry = 0;
      for (const State states : group.shape) entry = entry * states + draw[*place++];
      for (std::size_t k = 1; k < logs.size(); ++k) {
        logs[k] += components_[k].log_ratios[r][i * stride + entry];
      }
    }
  }
  double density = 0;
  for (std::size_t k = 0; k < components_.size(); ++k) {
    density += components_[k].share * std::exp(logs[k] + own.log_z - components_[k].log_z);
  }
  return 1 / density;
}

}  // namespace sepset
