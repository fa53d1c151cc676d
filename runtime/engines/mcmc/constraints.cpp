#include "runtime/engines/mcmc/constraints.hpp"

#include <algorithm>
#include <map>

#include "runtime/engines/mcmc/chart.hpp"
#include "runtime/engines/mcmc/conditionals/walls.hpp"
#include "runtime/formula/symbol.hpp"
#include "runtime/support/topological_order.hpp"

namespace sepset::continuous {
namespace {

using formula::Op, formula::Symbol;

[[noreturn]] void refuse_constraint(const Terms& terms) {
  throw Failure(
      NoAnswer::Reason::unsupported,
      "gibbs cannot keep to the observed value of {variables}: {term} cannot be solved for "
      "a hidden number of its own; give it a '~' with a small spread instead of ':='",
      {terms.scope.back()[0]}, terms.origin);
}

class ConstraintSolver {
 public:
  explicit ConstraintSolver(const Density& density) : made_(density) {
    made_.owners.push_back(builder_);
    made_.definitions.clear();
    readers_.resize(density.variable_count());
    solved_.resize(density.variable_count());
    for (const Terms& terms : density.definitions) {
      for_each_scope(terms.scope, terms.count, [&](std::size_t, std::span<const VarId> scope) {
        for (const VarId v : scope) ++readers_[v];
      });
    }
    for (const Terms& terms : density.definitions) {
      if (density.roles[terms.scope.back()[0]] == Role::observed) {
        solve(terms);
        last_ = &terms;
      } else {
        made_.definitions.push_back(terms);
      }
    }
  }

  Density finish() {
    const auto edges = [&](EdgeSink add) {
      for (const Terms& terms : made_.definitions) {
        for_each_scope(terms.scope, terms.count, [&](std::size_t, std::span<const VarId> scope) {
          for (const VarId v : scope.first(scope.size() - 1)) add(v, scope.back());
        });
      }
    };
    if (!find_cycle(made_.variable_count(), edges).empty()) refuse_constraint(*last_);
    // What was the distribution of a solved number is now a plain energy.
    for (Terms& terms : made_.terms) {
      if (std::ranges::none_of(
              std::span(terms.scope).last(terms.children),
              [&](const IndexColumn& c) { return has_marked(c, terms.count, solved_); })) {
        continue;
      }
      terms.children = 0;
      terms.laws.clear();
    }
    return std::move(made_);
  }

 private:
  void add_energy(Terms terms, Symbol energy) {
    terms.formula = energy.value;
    terms.children = 0;
    made_.terms.push_back(std::move(terms));
  }

  void solve(const Terms& terms) {
    const auto child = static_cast<std::uint32_t>(terms.scope.size() - 1);
    const Support support = made_.support_of(terms.scope.back());
    const Symbol seen(*builder_, leaf_of(*builder_, child, support));
    const Symbol value = seen.with(terms.formula);
    if (support <= Support::count)
      return add_energy(terms, of(Op::select, of(Op::equal, value, seen), 0, kInfinity));

    std::map<std::uint32_t, std::optional<Line>> lines;
    std::map<std::uint32_t, Selection> rows;
    std::vector<std::uint32_t> columns;
    for_each_scope(terms.scope, terms.count, [&](std::size_t i, std::span<const VarId> scope) {
      columns.clear();
      for (std::uint32_t c = child; c-- > 0;) {
        const Support own = made_.array_of(scope[c]).support;
        if (made_.roles[scope[c]] == Role::hidden && own > Support::count &&
            own != Support::simplex)
          columns.push_back(c);
      }
      std::ranges::stable_sort(columns, {}, [&](std::uint32_t c) { return readers_[scope[c]]; });
      const auto column = std::ranges::find_if(columns, [&](std::uint32_t c) {
        if (!lines.contains(c)) lines[c] = as_line(*builder_, (value - seen).value, c);
        return lines[c].has_value();
      });
      if (column == columns.end()) refuse_constraint(terms);
      made_.roles[scope[*column]] = Role::defined;
      solved_[scope[*column]] = true;
      rows[*column].push_back(static_cast<std::uint32_t>(i));
    });
    for (const auto& [column, own] : rows) define(terms, own, column, *lines[column]);
  }

  void define(const Terms& terms, const Selection& rows, std::uint32_t column, const Line& line) {
    Terms part{terms.select(rows)};
    part.origin = terms.origin;
    const Support support = made_.support_of(part.scope[column]);
    const Symbol x(*builder_, leaf_of(*builder_, column, support));
    Symbol energy = ln(of(Op::abs, x.with(line.slope)));
    if (support >= Support::positive)
      energy = of(Op::select, of(Op::less, 0, x), energy, kInfinity);
    if (support == Support::probability)
      energy = of(Op::select, of(Op::less, x, 1), energy, kInfinity);
    if (!energy.value.constant()) add_energy(part, energy);

    // The two change places.
    const std::size_t child = part.scope.size() - 1;
    std::swap(part.scope[column], part.scope[child]);
    part.children = 1;
    part.formula =
        builder_->rewrite(line.root, [&](const formula::Node& node, std::span<const Scalar> in) {
          return is_leaf(node) && node.slot == child ? x.value : builder_->remake(node, in);
        });
    made_.definitions.push_back(std::move(part));
  }

  Density made_;
  std::shared_ptr<formula::Builder> builder_ = std::make_shared<formula::Builder>();
  std::vector<Index> readers_;  // per variable: the definitions that have it
  std::vector<bool> solved_;
  const Terms* last_ = nullptr;
};

}  // namespace

std::optional<Density> with_constraints_solved(const Density& density) {
  const auto constrains = [&](const Terms& terms) {
    return density.roles[terms.scope.back()[0]] == Role::observed;
  };
  if (std::ranges::none_of(density.definitions, constrains)) return std::nullopt;
  return ConstraintSolver(density).finish();
}

}  // namespace sepset::continuous
