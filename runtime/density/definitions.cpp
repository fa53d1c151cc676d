#include "runtime/density/definitions.hpp"

#include <algorithm>
#include <ranges>

#include "runtime/density/calculus.hpp"
#include "runtime/support/topological_order.hpp"

namespace sepset::continuous {

std::vector<Stretch> schedule(std::span<const Terms* const> groups, VarId variables) {
  if (groups.empty()) return {};
  const ListsOf<Index, std::size_t> parents(variables, [&](auto add) {
    for (const Terms* terms : groups) {
      for_each_scope(terms->scope, terms->count, [&](std::size_t, std::span<const VarId> scope) {
        for (const VarId v : scope.first(scope.size() - 1)) add(scope.back(), v);
      });
    }
  });
  Buffer<Index> depths(variables, 0);
  Index deepest = 0;
  for (const Index v : order_topologically(parents).parents_first) {
    for (const Index parent : parents[v]) depths[v] = std::max(depths[v], depths[parent] + 1);
    deepest = std::max(deepest, depths[v]);
  }
  Buffer<Stretch> singles;
  sort_by_key<std::size_t>(deepest + 1, singles, [&](auto add) {
    for (Index g = 0; g < groups.size(); ++g) {
      for (Index i = 0; i < groups[g]->count; ++i)
        add(depths[groups[g]->scope.back()[i]], Stretch{g, i, i + 1});
    }
  });
  const auto depth_of = [&](Stretch s) { return depths[groups[s.group]->scope.back()[s.begin]]; };
  std::vector<Stretch> stretches;
  for (const Stretch one : singles) {
    if (!stretches.empty() && stretches.back().group == one.group &&
        stretches.back().end == one.begin && depth_of(stretches.back()) == depth_of(one)) {
      ++stretches.back().end;
    } else {
      stretches.push_back(one);
    }
  }
  return stretches;
}

Definer::Definer(std::span<const Terms* const> groups, VarId variables, const Context& context)
    : schedule_(std::make_shared<const std::vector<Stretch>>(schedule(groups, variables))) {
  constexpr double kWorkOfStretch = 100;
  work_ = kWorkOfStretch * static_cast<double>(schedule_->size());
  for (const Terms* terms : groups) {
    std::vector<Scalar> slopes;
    std::vector<std::uint32_t> columns;
    for (const Slope& slope : slopes_of(*builder_, terms->formula)) {
      slopes.push_back(slope.value);
      columns.push_back(slope.column);
    }
    groups_.push_back({terms, Tape(*terms, {&terms->formula, 1}, context),
                       Tape(*terms, slopes, context), std::move(columns)});
    work_ += groups_.back().value.work();
  }
}

void Definer::define(double* point) {
  for (const Group& group : groups_) {
    if (group.terms->adds) point[group.terms->scope.back()[0]] = 0;
  }
  for (const Stretch stretch : *schedule_) {
    const Terms& terms = *groups_[stretch.group].terms;
    Tape& tape = groups_[stretch.group].value;
    tape.run(point, stretch.begin, stretch.end, [&] {
      if (terms.adds) return tape.scatter(0, terms.scope.back(), point);
      const std::span<const VarId> children = tape.variables(terms.scope.back());
      for (std::size_t i = 0; i < children.size(); ++i) point[children[i]] = tape[0][i];
    });
  }
}

void Definer::pull_back(const double* point, double* gradient) {
  for (const Stretch stretch : std::views::reverse(*schedule_)) {
    Group& group = groups_[stretch.group];
    Tape& tape = group.slopes;
    tape.run(point, stretch.begin, stretch.end, [&] {
      shares_.clear();
      for (const VarId v : tape.variables(group.terms->scope.back()))
        shares_.push_back(gradient[v]);
      for (std::size_t k = 0; k < group.columns.size(); ++k) {
        const std::span<const VarId> parents = tape.variables(group.terms->scope[group.columns[k]]);
        for (std::size_t i = 0; i < parents.size(); ++i) {
          if (shares_[i] != 0) gradient[parents[i]] += shares_[i] * tape[k][i];
        }
      }
    });
  }
}

std::vector<const Terms*> pointers_to(std::span<const Terms> groups) {
  std::vector<const Terms*> pointers;
  for (const Terms& terms : groups) pointers.push_back(&terms);
  return pointers;
}

}  // namespace sepset::continuous
