#include "runtime/engines/mcmc/plan.hpp"

#include <algorithm>

#include "runtime/engines/mcmc/conditionals/conditionals.hpp"
#include "runtime/engines/mcmc/conditionals/walls.hpp"
#include "runtime/engines/mcmc/summing.hpp"

namespace sepset::continuous {
namespace {

std::vector<VarId> all_but(std::span<const VarId> all, std::span<const VarId> some) {
  std::vector<VarId> others;
  std::ranges::set_difference(all, some, std::back_inserter(others));
  return others;
}

bool is_hierarchical(const Density& density) {
  return std::ranges::any_of(density.terms, [](const Terms& terms) {
    return terms.laws.size() == 1 && terms.scope.size() > 1;
  });
}

bool has_jumps(const Density& density) {
  const auto jumps = [&](const Terms& terms) {
    return std::ranges::any_of(columns_with_jumps(terms.formula), [&](std::uint32_t c) {
      return density.support_of(terms.scope[c]) > Support::count;
    });
  };
  return std::ranges::any_of(density.terms, jumps) ||
         std::ranges::any_of(density.definitions, jumps);
}

}  // namespace

Unknowns::Unknowns(const Density& density) {
  for (const Array& array : density.arrays) {
    const VarId row = array.support == Support::simplex ? array.size : 1;
    for (VarId first = array.range.first; first < array.range.end(); first += row) {
      const std::span roles(&density.roles[first], row);
      if (std::ranges::count(roles, Role::hidden) == 0) continue;
      for (VarId v = first; v < first + row; ++v) {
        if (density.roles[v] != Role::observed)
          (array.support > Support::count ? numbers : discrete).push_back(v);
      }
    }
  }
}

Planner::Planner(const Density& density, const Unknowns& unknowns, const Context& context)
    : density_(density), unknowns_(unknowns), context_(context) {
  if (unknowns.numbers.empty()) return;
  conjugate_ = conjugate_updates(density, unknowns.numbers, context);
  std::vector<VarId> covered;
  for (const auto& update : conjugate_)
    covered.insert(covered.end(), update->variables.begin(), update->variables.end());
  std::ranges::sort(covered);
  rest_ = all_but(unknowns.numbers, covered);
  if (!unknowns.discrete.empty()) summable_ = summable_variables(density);
}

std::vector<Plan> Planner::plans(bool with_slices) const {
  using enum Plan::Kind;
  constexpr std::size_t kFew = 2;
  constexpr std::size_t kFewWithJumps = 30;
  if (unknowns_.numbers.empty()) return {{slices}};
  const bool mostly_closed = 2 * rest_.size() < unknowns_.numbers.size();
  const bool jumps = has_jumps(density_);
  const bool slices_first = rest_.size() <= (jumps ? kFewWithJumps : conjugate_.empty() ? 1 : kFew);
  std::vector<Plan> plans;
  if (slices_first) plans.push_back({slices});
  if (!slices_first && mostly_closed) plans.push_back({blocks});
  plans.push_back({joint});
  if (!slices_first && jumps) plans.push_back({slices});
  if (!conjugate_.empty()) plans.push_back({woven});
  if (is_hierarchical(density_)) plans.push_back({joint, {.recentres = false}});
  if (!slices_first && !jumps) plans.push_back({slices});
  if (!with_slices) std::erase_if(plans, [](const Plan& plan) { return plan.kind == slices; });
  return plans;
}

Updates Planner::updates(const Plan& plan) const {
  using enum Plan::Kind;
  Updates updates;
  const auto add = [&](Updates more) { std::ranges::move(more, std::back_inserter(updates)); };
  const bool whole = plan.kind == joint || plan.kind == woven;
  const std::vector<VarId> discrete =
      whole ? all_but(unknowns_.discrete, summable_) : unknowns_.discrete;
  if (!discrete.empty()) add(discrete_updates(density_, discrete, context_));
  for (const auto& update : conjugate_) {
    if (plan.kind != joint) updates.push_back(update->clone());
  }
  if (whole) {
    updates.push_back(nuts_update(density_, unknowns_.numbers, summable_, plan.nuts, context_));
  } else if (plan.kind == blocks) {
    updates.push_back(nuts_update(density_, rest_, {}, plan.nuts, context_));
  } else if (!rest_.empty()) {
    add(slice_updates(density_, rest_, context_));
  }
  return updates;
}

}  // namespace sepset::continuous
