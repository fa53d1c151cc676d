#pragma once

#include <functional>
#include <optional>

#include "runtime/learning/structure/graphs.hpp"
#include "runtime/support/context.hpp"

namespace sepset::structure {

// The p-value of "a is independent of b given these", with a < b; none if it cannot be tested.
// Called from several threads.
using IndependenceTest = std::function<std::optional<double>(Index a, Index b, const Set& given)>;

struct Pattern {
  Pdag graph;
  std::size_t conflicts = 0;  // colliders that stronger ones, or the constraints, ruled out
};

// The PC algorithm. The edges of one level are all tested against the same neighbours (Colombo and
// Maathuis 2014). A collider is judged by the separating set of highest p-value (Ramsey 2016), and
// the surest are directed first. If the context says to stop, the edges not yet removed stay.
Pattern pc(const IndependenceTest& test, const Constraints& constraints, double alpha,
           const Context& context);

}  // namespace sepset::structure
