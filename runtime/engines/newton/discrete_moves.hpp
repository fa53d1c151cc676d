#pragma once

#include <vector>

#include "runtime/engines/newton/objective.hpp"

namespace sepset::continuous::newton {

// Iterated conditional modes (Besag 1986) for the hidden finite variables and counts. Those that
// share no term move together.
class DiscreteMoves {
 public:
  // Borrows the density and the context.
  DiscreteMoves(const Density& density, std::span<const VarId> variables, const Context& context);

  // Until no variable has a better value. Returns whether any has moved.
  bool improve(Point& point);

 private:
  bool improve_colour(Point& point, std::span<const VarId> variables);

  const Density& density_;
  const Context& context_;
  std::vector<Tape> tapes_;
  std::vector<std::vector<IndexColumn>> columns_;  // each tape's discrete ones
  std::vector<std::vector<VarId>> colours_;
  Buffer<double> costs_;  // per variable
};

}  // namespace sepset::continuous::newton
