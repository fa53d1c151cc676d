#include "runtime/density/calculus.hpp"

#include <algorithm>

#include "runtime/formula/derivatives.hpp"
#include "runtime/support/cancellation.hpp"

namespace sepset::continuous {

std::vector<Slope> slopes_of(formula::Builder& builder, Scalar formula) {
  const formula::Adjoint seed{formula, 1.0};
  std::vector<Slope> found;
  for (const auto& [leaf, value] :
       formula::adjoints(builder, {&seed, 1}, [](const formula::Node&) { return false; })) {
    found.push_back({leaf.node->slot, value});
  }
  // Equal leaves from different builders are different nodes.
  std::ranges::stable_sort(found, {}, &Slope::column);
  std::vector<Slope> slopes;
  for (const Slope& slope : found) {
    if (slopes.empty() || slopes.back().column != slope.column) {
      slopes.push_back(slope);
    } else {
      Scalar& sum = slopes.back().value;
      sum = sum.constant() && slope.value.constant()
                ? sum_or_zero(sum.value, slope.value.value)
                : builder.make(formula::Op::add, {sum, slope.value});
    }
  }
  return slopes;
}

std::vector<Curvature> curvatures_of(formula::Builder& builder, std::span<const Slope> slopes) {
  std::vector<Curvature> curvatures;
  for (const Slope& first : slopes) {
    for (const Slope& second : slopes_of(builder, first.value)) {
      if (second.column <= first.column)
        curvatures.push_back({first.column, second.column, second.value});
    }
  }
  return curvatures;
}

}  // namespace sepset::continuous
