#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "compiler/lowering/links.hpp"

// The sum, or the largest, of many whole numbers as helpers that each join two partial totals. A
// link c = a + b is written down as straight runs, one or a few for each state of b.
namespace sepset::semantics {

using Whole = std::int64_t;

// A number, at least 0, for each state of a few variables.
struct WholeTable {
  std::vector<Space::Axis> axes;
  std::vector<Whole> values;
};

// How two partial totals make one.
struct Joining {
  bool largest = false;  // and not the sum
  Whole cap = std::numeric_limits<Whole>::max();
  Whole modulus = 0;  // if not 0

  [[nodiscard]] Whole cut(Whole x) const { return modulus > 0 ? x % modulus : std::min(x, cap); }
  [[nodiscard]] Whole operator()(Whole a, Whole b) const {
    return cut(largest ? std::max(a, b) : a + b);
  }
};

// Both keep neighbours together. A count of n takes about n^2 steps in either, but n^2 / 2 states
// in a chain and n log n in a tree. Where the range is far wider than n, a chain takes fewer steps.
enum class TotalShape : std::uint8_t { chain, tree };

// Estimates, from the addends' ranges.
struct TotalCost {
  double values = 0;  // of the total
  double states = 0;  // of all helpers
  double steps = 0;   // entries of all links that are not 0
};
TotalCost price_total(std::span<const WholeTable> addends, const Joining& joining,
                      TotalShape shape);

// Adds the links, and returns the last helper with its values. Some of them may never occur.
WholeTable link_total(std::span<const WholeTable> addends, const Joining& joining, TotalShape shape,
                      Links& links);

}  // namespace sepset::semantics
