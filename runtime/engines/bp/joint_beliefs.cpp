#include "runtime/engines/bp/joint_beliefs.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace sepset {
namespace {

// For two binary variables, the cross-ratio of the factor decides: p00 p11 = ratio p01 p10.
// False where that loses digits.
bool fit_two_by_two(std::span<double> table, double a, double b, bool exact) {
  constexpr double kLeastCell = 1e-4;
  const double ratio = table[0] * table[3] / (table[1] * table[2]);
  const double linear = 1 + (ratio - 1) * (a + b);
  const double root = std::sqrt(linear * linear - 4 * ratio * (ratio - 1) * a * b);
  const double both = 2 * ratio * a * b / (linear + root);
  const std::array cells{1 - a - b + both, b - both, a - both, both};
  if (!std::ranges::all_of(cells, [](double p) { return p > 0; })) return false;
  std::ranges::copy(cells, table.begin());
  // Small cells are right enough for a start, but the ratio has to stay.
  if (!exact || std::ranges::min(cells) >= kLeastCell) return true;
  table[0] = ratio * table[1] * table[2] / table[3];
  return false;
}

}  // namespace

JointBeliefs::JointBeliefs(const FactorGraph& graph, std::span<const double> beliefs, bool exact)
    : graph_(graph), beliefs_(beliefs), exact_(exact), starts_(1, 0) {
  for (const State states : graph.cardinalities()) {
    starts_.push_back(starts_.back() + states);
    const std::span<const double> own = belief(static_cast<VarId>(certain_.size()));
    const bool certain = std::ranges::count(own, 0.0) == states - 1;
    certain_.push_back(certain ? static_cast<State>(std::ranges::max_element(own) - own.begin())
                               : kFree);
  }
  for (std::uint32_t g = 0; g < graph.groups.size(); ++g) {
    const FactorGroup& group = graph.groups[g];
    if (group.arity() < 2) continue;
    for_each_scope(group.scope, group.count, [&](std::size_t i, std::span<const VarId> scope) {
      factors_.push_back({g, static_cast<std::uint32_t>(i)});
      scopes_.add(scope);
    });
  }
  factors_of_ = scopes_.inverse(graph.variable_count());
}

bool JointBeliefs::holds(std::span<const VarId> outer, std::span<const VarId> inner) const {
  return std::ranges::all_of(inner, [&](VarId v) {
    return std::ranges::find(outer, v) != outer.end() || certain_[v] != kFree;
  });
}

std::size_t JointBeliefs::entry_at(std::span<const VarId> scope, const Scratch& scratch) const {
  std::size_t entry = 0;
  for (const VarId v : scope) {
    const auto place = std::ranges::find(scratch.host, v);
    entry =
        entry * belief(v).size() +
        (place == scratch.host.end() ? certain_[v] : scratch.states[place - scratch.host.begin()]);
  }
  return entry;
}

// To the next entry of the host's table, or from the last to the first.
void JointBeliefs::advance(Scratch& scratch) const {
  for (std::size_t c = scratch.host.size(); c-- > 0;) {
    if (++scratch.states[c] < std::ssize(belief(scratch.host[c]))) return;
    scratch.states[c] = 0;
  }
}

// All those within the host count as one, as they do for the engine.
void JointBeliefs::multiply_factors(Scratch& scratch) const {
  std::size_t size = 1;
  for (const VarId v : scratch.host) size *= belief(v).size();
  scratch.table.assign(size, 0.0);
  scratch.states.assign(scratch.host.size(), 0);
  const std::span<const VarId> host = scratch.host;
  for (std::size_t c = 0; c + 1 < host.size(); ++c) {
    for (const Index f : factors_of_[host[c]]) {
      const std::span<const VarId> scope = scopes_[f];
      if (!holds(host, scope) || std::ranges::find_first_of(scope, host.first(c)) != scope.end())
        continue;
      const auto [group, index] = factors_[f];
      for (double& energy : scratch.table) {
        energy += graph_.groups[group].tables.energy(index, entry_at(scope, scratch));
        advance(scratch);
      }
    }
  }
  const double least = std::ranges::min(scratch.table);
  for (double& entry : scratch.table) entry = std::exp(least - entry);
}

bool JointBeliefs::fit(Scratch& scratch) const {
  constexpr int kMostRounds = 10000;
  constexpr double kInRatio = 1e-12;
  const double slack = exact_ ? 0 : 1e-6;
  Buffer<double>& table = scratch.table;
  const std::vector<VarId>& host = scratch.host;
  if (table.size() == 4 && fit_two_by_two(table, belief(host[0])[1], belief(host[1])[1], exact_))
    return true;
  for (int round = 0; round < kMostRounds; ++round) {
    bool settled = true;
    std::size_t stride = table.size();
    for (const VarId v : host) {
      const std::span<const double> wanted = belief(v);
      // The grid kernels' beliefs sum to 1 only in single precision.
      const double total = std::reduce(wanted.begin(), wanted.end());
      stride /= wanted.size();
      const auto for_each_run = [&](auto visit) {
        for (std::size_t at = 0, s = 0; at < table.size(); at += stride) {
          for (std::size_t k = 0; k < stride; ++k) visit(table[at + k], scratch.sums[s]);
          if (++s == wanted.size()) s = 0;
        }
      };
      scratch.sums.assign(wanted.size(), 0.0);
      for_each_run([](double entry, double& sum) { sum += entry; });
      for (std::size_t s = 0; s < wanted.size(); ++s) {
        double& sum = scratch.sums[s];
        const double p = wanted[s] / total;
        settled = settled && std::abs(sum - p) <= kInRatio * p + slack;
        sum = sum > 0 ? p / sum : 0;
      }
      for_each_run([](double& entry, double factor) { entry *= factor; });
    }
    if (settled) return true;
  }
  return false;
}

JointBeliefs::Found JointBeliefs::joint(std::span<const VarId> scope, std::span<double> out,
                                        Scratch& scratch) const {
  const auto in_doubt = [&](VarId v) { return certain_[v] == kFree; };
  if (std::ranges::count_if(scope, in_doubt) < 2) {
    product(scope, out);
    return Found::settled;
  }
  VarId rarest = *std::ranges::find_if(scope, in_doubt);
  for (const VarId v : scope) {
    if (in_doubt(v) && factors_of_[v].size() < factors_of_[rarest].size()) rarest = v;
  }
  scratch.host.clear();
  for (const Index f : factors_of_[rarest]) {
    if (!holds(scopes_[f], scope) ||
        std::ranges::count_if(scopes_[f], in_doubt) <= std::ssize(scratch.host))
      continue;
    scratch.host.clear();
    std::ranges::copy_if(scopes_[f], std::back_inserter(scratch.host), in_doubt);
  }
  if (scratch.host.empty()) return Found::no_factor;
  // The variable with the most factors comes last, since its own are never searched.
  std::ranges::sort(scratch.host, {}, [&](VarId v) { return std::pair(factors_of_[v].size(), v); });
  multiply_factors(scratch);
  const bool settled = fit(scratch);
  std::ranges::fill(out, 0.0);
  for (const double p : scratch.table) {
    out[entry_at(scope, scratch)] += p;
    advance(scratch);
  }
  return settled ? Found::settled : Found::unsettled;
}

void JointBeliefs::product(std::span<const VarId> scope, std::span<double> out) const {
  std::size_t filled = 1;
  out[0] = 1;
  for (std::size_t c = scope.size(); c-- > 0;) {
    const std::span<const double> own = belief(scope[c]);
    for (std::size_t s = own.size(); s-- > 0;) {
      for (std::size_t k = 0; k < filled; ++k) out[s * filled + k] = own[s] * out[k];
    }
    filled *= own.size();
  }
}

}  // namespace sepset
