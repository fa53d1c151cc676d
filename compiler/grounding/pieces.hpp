#pragma once

#include <vector>

#include "compiler/checking/specializer.hpp"
#include "compiler/grounding/reductions.hpp"

namespace sepset::semantics {

// A term for each instance of a frame, which keeps the formula alive.
struct TermPiece {
  FramePtr frame;
  Scalar formula;
  ast::Potential::Kind kind;
};

// A `sum` or one of its kin that is not written out. In a formula, an Op::axis stands for it.
struct KeptReduction {
  const ast::Expr* call;
  Fold fold;
  std::vector<TermPiece> pieces;
};

// Appends the pieces that `formula` is the fold of: c * sum(e) gives c * e. `kept` is by slot, and
// those from `first_own` on were made for these instances. Returns the calls that are needed whole,
// as in sum(e)^2; unless there are none, the pieces are of no use.
std::vector<const ast::Expr*> distribute(Specializer& s, Scalar formula, Fold fold,
                                         std::span<const KeptReduction> kept, std::size_t first_own,
                                         std::vector<TermPiece>& pieces);

}  // namespace sepset::semantics
