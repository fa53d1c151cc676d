#pragma once

#include <optional>
#include <span>

#include "compiler/checking/specializer.hpp"

// A window over variables at a hidden position, as in sum(y[k..<k + 20]). Picked one by one, its
// elements would all be tied together, at a cost of 2^20. So it is folded along the array:
//   sum over j of f_j(y[k + j])  =  sum over c of (sum over j of [k + j = c] f_j(y[c])),
// where each step reads only the position and one variable.
namespace sepset::semantics {

// Whether a variable picks one of many others in it.
bool picks_variable(Scalar formula);

// `op` is add, minimum or maximum. Nothing unless the operands are those of such a window. With
// `bounded`, each partial sum says how far it can reach, which keeps a chain of them small.
std::optional<Scalar> fold_window(Specializer& s, Op op, std::span<const Scalar> operands,
                                  bool bounded);

}  // namespace sepset::semantics
