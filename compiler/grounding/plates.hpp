#pragma once

#include <vector>

#include "compiler/checking/specializer.hpp"

namespace sepset::semantics {

// The instances of a plate within `outer`: one frame, several where what it runs over differs in
// kind between outer instances, or none. A grid's sites and edges and a range are not listed.
std::vector<FramePtr> enter_plate(Session& session, const FramePtr& outer,
                                  const ast::Clauses& clauses, Span head);

// `element` for each instance, where it is known to be a whole number if it is a number at all.
IndexColumn column_of(Specializer& s, Scalar element, VarId first);

}  // namespace sepset::semantics
