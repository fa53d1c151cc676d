#include "runtime/dispatch/huge_terms.hpp"

#include <algorithm>

#include "runtime/dispatch/feasibility.hpp"
#include "runtime/engines/exact/exact.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset {
namespace {

constexpr double kHuge = 1e10;  // sums of this size are good to about 1e-6

// Weights span too little to be huge. A scaled group counts as its largest multiple.
bool may_be_huge(const Tables& tables) {
  const auto largest = [](const Buffer<double>& values) {
    double most = 0;
    for (const double x : values) most = x < kInfinity ? std::max(most, std::abs(x)) : most;
    return most;
  };
  if (tables.scale != Tables::Scale::energy) return false;
  return 2 * largest(*tables.values) * (tables.multipliers ? largest(*tables.multipliers) : 1) >
         kHuge;
}

// Each number's energy above the least of its table.
Buffer<double> gaps_of(const FactorGroup& group) {
  const Tables& tables = group.tables;
  const std::size_t count = tables.layout == Tables::Layout::shared ? 1 : group.count;
  const std::size_t size = tables.numbers(0).size();
  Buffer<double> gaps(count * size);
  for (std::size_t i = 0; i < count; ++i) {
    const std::span table(&gaps[i * size], size);
    for (std::size_t place = 0; place < size; ++place) table[place] = tables.energy_at(i, place);
    const double least = *std::ranges::min_element(table);
    for (double& gap : table) gap = least < kInfinity ? gap - least : kInfinity;
  }
  return gaps;
}

// Laid out as by gaps_of().
void set_energies(FactorGroup& group, Buffer<double> energies) {
  Tables& tables = group.tables;
  const bool one = energies.size() == tables.numbers(0).size();
  tables.scale = Tables::Scale::energy;
  tables.layout = one ? Tables::Layout::shared : Tables::Layout::packed;
  tables.values = share(std::move(energies));
  tables.multipliers = nullptr;
}

double smallest_gap(const FactorGraph& graph) {
  double smallest = kInfinity;
  for (const FactorGroup& group : graph.groups) {
    for (const double gap : gaps_of(group)) smallest = gap > 0 ? std::min(smallest, gap) : smallest;
  }
  return smallest;
}

bool loses_precision(const FactorGraph& graph, std::span<const Task> tasks,
                     const Context& context) {
  if (!has_huge_terms(graph)) return false;
  // The best state is the same in any unit of energy; probabilities are not.
  const bool only_maximizes = std::ranges::all_of(tasks, [&](const Task& task) {
    return task.kind == Task::Kind::map && count_variables(task.targets) == graph.variable_count();
  });
  const double huge = kHuge * (only_maximizes ? std::max(1.0, smallest_gap(graph)) : 1);

  FactorGraph hardened = graph;
  for (FactorGroup& group : hardened.groups) {
    if (!may_be_huge(group.tables)) continue;
    Buffer<double> gaps = gaps_of(group);
    for (double& gap : gaps) gap = gap > huge ? kInfinity : 0;
    set_energies(group, std::move(gaps));
    group.conditional = false;
  }
  try {
    const Task feasibility{.kind = Task::Kind::log_z};
    solve_jt(hardened, {&feasibility, 1}, {}, context);
    return false;
  } catch (const NoAnswer& error) {
    if (error.reason() == NoAnswer::Reason::stopped) throw;
    return true;
  }
}

}  // namespace

bool has_huge_terms(const FactorGraph& graph) {
  return std::ranges::any_of(graph.groups,
                             [](const FactorGroup& group) { return may_be_huge(group.tables); });
}

FactorGraph harden_penalties(const FactorGraph& graph, const Context& context) {
  constexpr double kOverwhelming = 1e18;
  if (!has_huge_terms(graph)) return graph;
  FactorGraph hardened = graph;
  double others = 0;  // at least what a state that avoids them pays
  for (FactorGroup& group : hardened.groups) {
    if (!may_be_huge(group.tables)) continue;
    Buffer<double> energies = gaps_of(group);
    const std::size_t size = group.tables.numbers(0).size();
    double largest = 0;
    for (std::size_t i = 0; i < energies.size(); ++i) {
      const bool stays = energies[i] < kOverwhelming;
      if (stays) largest = std::max(largest, energies[i]);
      energies[i] = stays ? group.tables.energy_at(i / size, i % size) : kInfinity;
    }
    others += largest * static_cast<double>(group.count);
    set_energies(group, std::move(energies));
  }
  const bool avoidable =
      others < kOverwhelming / 2 &&
      decide_feasibility(hardened, kBriefElimination, context) == Verdict::possible;
  return avoidable ? hardened : graph;
}

std::vector<Solution> mark_rounded(std::vector<Solution> solutions, const FactorGraph& graph,
                                   std::span<const Task> tasks, const Context& context) {
  // The optimizers, which give a bound, allow for rounding themselves.
  const auto eliminated = [](const Solution& s) { return s.summary.exact && !s.lower_bound; };
  if (std::ranges::any_of(solutions, eliminated) && loses_precision(graph, tasks, context)) {
    for (Solution& solution : solutions) solution.summary.exact = false;
  }
  return solutions;
}

}  // namespace sepset
