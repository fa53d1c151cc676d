#include "runtime/pairwise/offsets.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "runtime/graph/subgraph.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::pairwise {
namespace {

// A million offsets of this size still leave five decimals. No weight has so large a logarithm.
constexpr double kLarge = 1 << 16;
constexpr std::string_view kTakingOut = "taking the constants out of the terms";

bool any_above(std::span<const double> values, double size, const Context& context) {
  constexpr std::size_t kValuesPerTask = std::size_t{1} << 19;
  std::atomic<bool> found = false;
  parallel_for(context, values.size(), kValuesPerTask, [&](std::size_t begin, std::size_t end) {
    const auto large = [size](double x) { return std::abs(x) > size && x < kInfinity; };
    if (std::any_of(values.data() + begin, values.data() + end, large)) found = true;
  });
  return found;
}

bool has_large_values(const Tables& tables, const Context& context) {
  if (tables.scale == Tables::Scale::weight) return false;
  if (tables.layout != Tables::Layout::scaled) return any_above(*tables.values, kLarge, context);
  return any_above(*tables.multipliers, kLarge / largest_size(*tables.values), context);
}

// Takes the least out of each row of `values`, copying them only if need be. Returns what it took.
double lower_rows(SharedBuffer<double>& values, std::size_t width, const Context& context) {
  Buffer<double> lowered;
  double total = 0;
  for (std::size_t first = 0; first < values->size(); first += width) {
    const double least = *std::min_element(values->data() + first, values->data() + first + width);
    if (least == 0 || least == kInfinity) continue;
    if (lowered.empty()) {
      context.require_memory(8.0 * static_cast<double>(values->size()), kTakingOut);
      lowered = *values;
    }
    for (double& value : std::span(lowered).subspan(first, width)) value -= least;
    total += least;
  }
  if (!lowered.empty()) values = share(std::move(lowered));
  return total;
}

// A negative multiplier makes the table's greatest entry the least, so each sign gets a table.
void add_by_sign(const FactorGroup& group, FactorGraph& graph) {
  const Buffer<double>& values = *group.tables.values;
  const auto [least, greatest] = std::ranges::minmax_element(values);
  for (const bool negative : {false, true}) {
    std::vector<std::size_t> kept;
    for (std::size_t i = 0; i < group.count; ++i) {
      if ((group.tables.multiplier(i) < 0) == negative) kept.push_back(i);
    }
    if (kept.empty()) continue;
    Buffer<double> lowered = values;
    for (double& value : lowered) value -= negative ? *greatest : *least;
    graph.groups.push_back(select_factors(group, kept));
    graph.groups.back().tables.values = share(std::move(lowered));
  }
}

bool has_large_offsets(const Lattice::Direction& direction) {
  const auto ends = std::ranges::minmax(direction.interaction.table);
  return std::ranges::any_of(direction.all_weights(), [&](double weight) {
    return std::min(weight * ends.min, weight * ends.max) < -kLarge;
  });
}

}  // namespace

std::optional<FactorGraph> without_offsets(const FactorGraph& graph, const Context& context) {
  const auto large = [&](const FactorGroup& group) {
    return has_large_values(group.tables, context);
  };
  if (std::ranges::none_of(graph.groups, large)) return std::nullopt;
  FactorGraph lowered{.blocks = graph.blocks, .clamped = graph.clamped};
  for (FactorGroup group : graph.groups) {
    if (large(group)) {
      group.conditional = false;
      if (group.tables.layout == Tables::Layout::scaled) {
        add_by_sign(group, lowered);
        continue;
      }
      lower_rows(group.tables.values, group.tables.numbers(0).size(), context);
    }
    lowered.groups.push_back(std::move(group));
  }
  return lowered;
}

bool remove_offsets(Lattice& lattice, const Context& context) {
  if (std::ranges::any_of(lattice.directions, has_large_offsets)) return false;
  lattice.constant += lower_rows(lattice.unary, lattice.labels, context);
  return true;
}

}  // namespace sepset::pairwise
