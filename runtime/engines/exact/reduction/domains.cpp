#include "runtime/engines/exact/reduction/domains.hpp"

#include <algorithm>
#include <numeric>

#include "runtime/graph/absorb.hpp"

namespace sepset::exact {

Domains::Domains(const Network& network)
    : sizes_(network.cardinality), starts_(network.variable_count(), 0) {
  State largest = 1;
  for (const VariableBlock& block : network.graph.blocks) {
    largest = std::max(largest, block.cardinality);
  }
  shared_ = largest;
  states_.resize(largest);
  std::iota(states_.begin(), states_.end(), 0);
  for (VarId v = 0; v < network.graph.clamped.size(); ++v) {
    if (network.graph.clamped[v] == kFree) continue;
    starts_[v] = network.graph.clamped[v];
    sizes_[v] = 1;
  }
}

State Domains::position(VarId v, State state) const {
  const std::span<const State> states = (*this)[v];
  const auto found = std::ranges::lower_bound(states, state);
  return found != states.end() && *found == state ? found - states.begin() : size(v);
}

void Domains::keep(VarId v, const std::uint8_t* flags) {
  const std::size_t from = starts_[v];
  if (from < shared_) {
    const auto count = static_cast<State>(std::count(flags, flags + sizes_[v], 1));
    const std::uint8_t* const first = std::find(flags, flags + sizes_[v], 1);
    if (std::find(first, first + count, 0) == first + count) {
      starts_[v] += first - flags;
      sizes_[v] = count;
      return;
    }
    starts_[v] = states_.size();
    states_.resize(states_.size() + count);
  }
  State kept = 0;
  for (State i = 0; i < sizes_[v]; ++i) {
    if (flags[i] != 0) states_[starts_[v] + kept++] = states_[from + i];
  }
  sizes_[v] = kept;
}

TableView::TableView(const Network& network, const Domains& domains, Index factor) {
  const FactorGroup& group = network.group(factor);
  forbidden = forbidden_value(group.tables);
  const std::span<const VarId> scope = network.scopes[factor];
  const auto state_of = [&](VarId v) { return domains.size(v) == 1 ? domains[v][0] : kFree; };
  const auto add_axis = [&](std::size_t c, std::size_t stride) {
    axes[rank++] = {scope[c], domains.size(scope[c]), domains[scope[c]].data(), stride};
  };
  values = group.tables.stored(network.place_in_group(factor)).data() +
           absorb_evidence(group, scope, state_of, add_axis);
  whole = size() == group.tables.size;
  std::reverse(axes.begin(), axes.begin() + rank);
}

std::size_t TableView::size() const {
  std::size_t entries = 1;
  for (int a = 0; a < rank; ++a) entries *= axes[a].size;
  return entries;
}

// Whether test(line, axis) holds for every line of entries along the axis.
template <class Test>
bool TableView::all_lines(int axis, Test test) {
  std::swap(axes[axis], axes[rank - 1]);
  const bool all = for_each_row([&](const double* row, const State*) { return test(row, last()); });
  std::swap(axes[axis], axes[rank - 1]);
  return all;
}

bool TableView::depends_on(int axis) {
  return !all_lines(axis, [](const double* line, const Axis& along) {
    for (State i = 1; i < along.size; ++i) {
      if (line[along.offset(i)] != line[along.offset(0)]) return false;
    }
    return true;
  });
}

bool TableView::determines(int axis) {
  return all_lines(axis, [this](const double* line, const Axis& along) {
    State allowed = 0;
    for (State i = 0; i < along.size; ++i) allowed += line[along.offset(i)] != forbidden ? 1 : 0;
    return allowed <= 1;
  });
}

void TableView::drop(int axis) {
  values += axes[axis].offset(0);
  std::copy(axes.begin() + axis + 1, axes.begin() + rank, axes.begin() + axis);
  --rank;
}

bool has_zeros(const Tables& tables, std::size_t factor) {
  const std::span<const double> table = tables.numbers(factor);
  return std::ranges::find(table, forbidden_value(tables)) != table.end();
}

bool has_zeros(const FactorGroup& group) {
  const Buffer<double>& values = *group.tables.values;
  return std::ranges::find(values, forbidden_value(group.tables)) != values.end();
}

}  // namespace sepset::exact
