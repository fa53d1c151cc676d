#include "runtime/density/definitions.hpp"

#include <algorithm>
#include <ranges>

#include "runtime/density/calculus.hpp"
#include "runtime/formula/kernels.hpp"
#include "runtime/support/topological_order.hpp"

namespace sepset::continuous {
namespace {

bool is_consecutive(const IndexColumn& column) {
  return column.kind == IndexColumn::Kind::affine && column.step == 1;
}

}  // namespace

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
  constexpr double kWorkOfStretch = 25;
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
      const IndexColumn& child = terms.scope.back();
      const formula::Lanes values = tape[0];
      if (tape.size() == 1) {
        point[child[tape.begin()]] = values[0];
      } else if (is_consecutive(child) && values.mask != 0) {
        std::copy_n(values.data, tape.size(), point + child[tape.begin()]);
      } else {
        const std::span<const VarId> children = tape.variables(child);
        for (std::size_t i = 0; i < children.size(); ++i) point[children[i]] = values[i];
      }
    });
  }
}

void Definer::pull_back(const double* point, double* gradient) {
  for (const Stretch stretch : std::views::reverse(*schedule_)) {
    Group& group = groups_[stretch.group];
    Tape& tape = group.slopes;
    const std::vector<IndexColumn>& scope = group.terms->scope;
    tape.run(point, stretch.begin, stretch.end, [&] {
      const std::size_t size = tape.size();
      if (size == 1) {
        const double share = gradient[scope.back()[tape.begin()]];
        for (std::size_t k = 0; k < group.columns.size() && share != 0; ++k)
          gradient[scope[group.columns[k]][tape.begin()]] += share * tape[k][0];
        return;
      }
      // The children's shares, and then room for their products.
      const std::size_t room = size + formula::kWidestVector;
      if (shares_.size() < 2 * room) shares_.resize(2 * room, 0.0);
      if (is_consecutive(scope.back())) {
        std::copy_n(gradient + scope.back()[tape.begin()], size, shares_.data());
      } else {
        std::ranges::transform(tape.variables(scope.back()), shares_.data(),
                               [&](VarId v) { return gradient[v]; });
      }
      for (std::size_t k = 0; k < group.columns.size(); ++k) {
        const IndexColumn& parent = scope[group.columns[k]];
        const formula::Lanes products{&shares_[room], ~std::size_t{0}};
        formula::weigh_lanes(shares_.data(), tape[k], size, false, &shares_[room]);
        tape.scatter(products, parent, gradient);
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
