#include "runtime/engines/gaussian/long_sums.hpp"

#include <algorithm>
#include <map>

#include "runtime/density/polynomial.hpp"
#include "runtime/engines/gaussian/constraints.hpp"

namespace sepset::continuous::gaussian {
namespace {

using formula::Node;

// Many instances over the same variables, as in a regression, make them dense anyway.
bool may_have_long_sums(const Terms& terms) {
  return terms.scope.size() > kLongestConstraint && 8 * terms.count < terms.scope.size();
}

// The formula as a group of its own, with only the columns that it reads.
Terms group_of(Scalar formula, const Terms& whole, formula::Builder& builder) {
  Terms part;
  part.count = whole.count;
  part.inputs = whole.inputs;
  part.origin = whole.origin;
  std::vector<Index> columns(whole.scope.size(), kNone);
  part.formula = builder.rewrite(formula, [&](const Node& node, std::span<const Scalar> in) {
    if (!is_leaf(node)) return builder.remake(node, in);
    if (columns[node.slot] == kNone) {
      columns[node.slot] = static_cast<Index>(part.scope.size());
      part.scope.push_back(whole.scope[node.slot]);
    }
    return leaf_of(builder, columns[node.slot], Support::real);
  });
  return part;
}

void define_long_sums(Terms& terms, Density& density, formula::Builder& builder) {
  const Polynomial polynomial(builder, terms.formula, std::vector<bool>(terms.scope.size(), true));
  std::map<const Node*, Scalar> leaves;
  const auto leaf_for = [&](Scalar sum) {
    const auto [at, fresh] = leaves.try_emplace(sum.node);
    if (!fresh) return at->second;
    const VarRange range{density.variable_count(), static_cast<VarId>(terms.count)};
    density.arrays.push_back({range});
    density.roles.resize(range.end(), Role::defined);
    density.values.resize(range.end(), formula::kNaN);
    Terms& definition = density.definitions.emplace_back(group_of(sum, terms, builder));
    definition.scope.push_back(terms.scope.emplace_back(IndexColumn::affine(range.first, 1)));
    definition.children = 1;
    return at->second = leaf_of(builder, terms.scope.size() - 1, Support::real);
  };
  std::vector<Scalar> operands;
  const Scalar formula =
      builder.rewrite(polynomial.formula(), [&](const Node& node, std::span<const Scalar> in) {
        operands.assign(in.begin(), in.end());
        for (Scalar& operand : operands) {
          if (polynomial.linear_width(node) == 0 && !operand.constant() &&
              polynomial.linear_width(*operand.node) > static_cast<int>(kLongestConstraint)) {
            operand = leaf_for(operand);
          }
        }
        return builder.remake(node, operands);
      });
  if (!leaves.empty()) terms = group_of(formula, terms, builder);
}

}  // namespace

std::optional<Density> with_long_sums_defined(const Density& density) {
  if (std::ranges::none_of(density.terms, may_have_long_sums)) return std::nullopt;
  Density changed = density;
  const auto builder = std::make_shared<formula::Builder>();
  changed.owners.push_back(builder);
  for (Terms& terms : changed.terms) {
    if (may_have_long_sums(terms)) define_long_sums(terms, changed, *builder);
  }
  return changed;
}

}  // namespace sepset::continuous::gaussian
