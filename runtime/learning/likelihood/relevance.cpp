#include "runtime/learning/likelihood/relevance.hpp"

#include <algorithm>

namespace sepset::learning {

Unrolled::Unrolled(const Problem& problem, const Context& context)
    : conditional(problem.cardinality.size(), kNone) {
  std::size_t factors = 0;
  std::size_t places = 0;
  for (const Factors& own : problem.factors) {
    factors += own.count;
    places += own.count * own.scope.size();
  }
  // Planning takes several times what is kept here.
  context.require_memory(32 * static_cast<double>(factors + places), "planning the fit");
  scopes.reserve(factors, places);
  group.reserve(factors);
  for (const Factors& own : problem.factors) {
    first.push_back(scopes.size());
    for_each_scope(own.scope, own.count, [&](std::size_t, std::span<const VarId> scope) {
      for (const VarId child : scope.last(own.children)) conditional[child] = scopes.size();
      if (own.children == 0) undirected.push_back(scopes.size());
      group.push_back(static_cast<Index>(first.size() - 1));
      scopes.add(scope);
    });
  }
  for (VarId v = 0; v < conditional.size(); ++v) {
    if (conditional[v] == kNone && problem.cardinality[v] > 1) orphans.push_back(v);
  }
}

void Relevance::find(std::span<const double> values) {
  constexpr std::uint8_t kCancels = 1;
  constexpr std::uint8_t kKept = 2;
  std::ranges::fill(seen_, 0);
  for (VarId v = 0; v < values.size(); ++v) reached_[v] = std::isnan(values[v]) ? 0 : 1;
  const auto take = [&](Index f) {
    if (f == kNone || seen_[f] != 0) return;
    seen_[f] = kCancels;
    for (const VarId v : unrolled_.scopes[f]) {
      if (std::isnan(values[v]) || !problem_.given[v]) seen_[f] = kKept;
      if (std::exchange(reached_[v], 1) == 0) stack_.push_back(v);
    }
  };
  for (const Index f : unrolled_.undirected) take(f);
  for (VarId v = 0; v < values.size(); ++v) {
    // A variable that has one state is observed, but that says nothing of its parents.
    if (!std::isnan(values[v]) && problem_.cardinality[v] != 1) take(unrolled_.conditional[v]);
  }
  while (!stack_.empty()) {
    const VarId v = stack_.back();
    stack_.pop_back();
    take(unrolled_.conditional[v]);
  }
  kept_.clear();
  for (Index f = 0; f < seen_.size(); ++f) {
    if (seen_[f] == kKept) kept_.push_back(f);
  }
  log_free_states_ = 0;
  for (const VarId v : unrolled_.orphans) {
    if (reached_[v] == 0) log_free_states_ += std::log(problem_.cardinality[v]);
  }
}

Buffer<double> evidence_of(const Problem& problem, bool only_given) {
  Buffer<double> values = problem.evidence;
  for (VarId v = 0; v < values.size(); ++v) {
    if (only_given && !problem.given[v]) values[v] = formula::kNaN;
    if (problem.cardinality[v] == 1) values[v] = 0;
  }
  return values;
}

}  // namespace sepset::learning
