#pragma once

#include <optional>

#include "runtime/elimination/join_graph/log_model.hpp"
#include "runtime/support/context.hpp"

namespace sepset::conditioning {

// 2 b for the Boolean b being true, and 2 b + 1 for its being false.
using Literal = Index;

// A LogModel as a weighted formula: Z is the sum, over the assignments that satisfy every clause,
// of the product of their literals' weights.
struct Clauses {
  Lists clauses;
  std::vector<double> log_weights;  // per literal
  double constant = 0;
  std::vector<Literal> cells;      // each is true where the state is in that cell
  std::vector<double> priorities;  // per Boolean: how much sooner to branch on it

  [[nodiscard]] Index booleans() const { return static_cast<Index>(log_weights.size() / 2); }
};

// A variable of two states is one Boolean, and any other has one per state. A table's zeros become
// clauses. Its other entries, but for the most common value, are grouped into cubes, each with a
// Boolean that bears its weight. No value if the formula is too large to search with `work`
// nanoseconds and the free memory.
std::optional<Clauses> encode(const exact::LogModel& model, const exact::Cells& cells, double work,
                              const Context& context);

}  // namespace sepset::conditioning
