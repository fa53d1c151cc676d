#include "runtime/dispatch/feasibility.hpp"

#include <algorithm>

#include "runtime/engines/exact/exact.hpp"
#include "runtime/engines/exact/reduction/domains.hpp"
#include "runtime/graph/prune.hpp"
#include "runtime/graph/subgraph.hpp"
#include "runtime/reduced_graph/feasible.hpp"

namespace sepset {
namespace {

// `solve` returns whether it has found a state.
template <class Solve>
Verdict verdict_of(Solve solve) {
  try {
    return solve() ? Verdict::possible : Verdict::unknown;
  } catch (const NoAnswer& error) {
    if (error.reason() == NoAnswer::Reason::stopped) throw;
    return error.reason() == NoAnswer::Reason::impossible ? Verdict::impossible : Verdict::unknown;
  }
}

// The factors with zeros, by their lowest variable, so that those on one variable stand together.
std::vector<std::pair<VarId, FactorRef>> list_constraints(const FactorGraph& graph) {
  std::vector<std::pair<VarId, FactorRef>> constraints;
  for (std::uint32_t g = 0; g < graph.groups.size(); ++g) {
    const FactorGroup& group = graph.groups[g];
    if (!exact::has_zeros(group)) continue;
    const bool packed = group.tables.layout == Tables::Layout::packed;
    for_each_scope(group.scope, group.count, [&](std::size_t i, std::span<const VarId> scope) {
      if (packed && !exact::has_zeros(group.tables, i)) return;
      constraints.emplace_back(*std::ranges::min_element(scope),
                               FactorRef{g, static_cast<std::uint32_t>(i)});
    });
  }
  std::stable_sort(constraints.begin(), constraints.end());
  return constraints;
}

Subgraph subgraph_of(const FactorGraph& graph, std::span<const FactorRef> factors) {
  Buffer<VarId> variables;
  for (const auto [g, i] : factors) {
    for (const IndexColumn& column : graph.groups[g].scope) {
      if (const VarId v = column[i]; graph.clamp_of(v) == kFree) variables.push_back(v);
    }
  }
  std::stable_sort(variables.begin(), variables.end());
  variables.erase(std::unique(variables.begin(), variables.end()), variables.end());
  return {graph, variables, factors};
}

}  // namespace

Verdict decide_feasibility(const FactorGraph& graph, double most_entries, const Context& context) {
  context.throw_if_stopped();
  FactorGraph hard = graph;
  std::erase_if(hard.groups, [](const FactorGroup& group) { return !exact::has_zeros(group); });
  hard = prune_barren(hard, {});
  if (hard.groups.empty()) return Verdict::possible;
  const Verdict searched =
      verdict_of([&] { return !reduced::find_feasible(hard, {}, context).empty(); });
  if (searched != Verdict::unknown) return searched;
  return verdict_of([&] {
    const Task sum{.kind = Task::Kind::log_z};
    return estimate_exact(hard, {&sum, 1}, context).entries <= most_entries &&
           !solve_jt(hard, {&sum, 1}, {}, context).empty();
  });
}

std::vector<FactorRef> conflicting_factors(const FactorGraph& graph, const Context& context) {
  const std::vector<std::pair<VarId, FactorRef>> constraints = list_constraints(graph);
  const auto factors_at = [&](std::span<const std::size_t> places) {
    std::vector<FactorRef> factors;
    factors.reserve(places.size());
    for (const std::size_t place : places) factors.push_back(constraints[place].second);
    std::stable_sort(factors.begin(), factors.end());
    return factors;
  };
  const auto test = [&](std::span<const std::size_t> places) {
    return decide_feasibility(subgraph_of(graph, factors_at(places)).graph(), kBriefElimination,
                              context);
  };
  return factors_at(quick_xplain(constraints.size(), test).members);
}

}  // namespace sepset
