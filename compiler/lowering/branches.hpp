#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/evaluation/arena.hpp"

// Shannon's expansion: f = the sum over k of [s = k] f(s := k), for what an `if` or an index tests.
namespace sepset::semantics {

// The formula is `value` wherever all the conditions hold.
struct Branch {
  std::vector<Scalar> conditions;
  Scalar value;

  [[nodiscard]] Scalar guard(Arena& arena) const;
};

// Whether a formula is a < or <= between a number of the instance and one of the states: t < first.
bool is_threshold(Scalar formula);

struct Branching {
  std::span<const Space::Axis> axes;   // ascending; a number that is given has size 0
  std::optional<std::uint32_t> child;  // the slot of an axis that no condition may test
  bool thresholds = false;             // are worth a split even where no variable drops out
  FunctionRef<double(const Branch&)> cost;
};

// The branches of least cost, of which exactly one holds wherever the conditions have values. Just
// the formula, unless they cost half as much. A condition may be one that the formula tests only
// behind a guard, so its failure proves nothing.
std::vector<Branch> branches_of(Arena& arena, Scalar formula, const Branching& branching);

}  // namespace sepset::semantics
