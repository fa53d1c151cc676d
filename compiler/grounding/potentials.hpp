#pragma once

#include <vector>

#include "compiler/checking/specializer.hpp"

namespace sepset::semantics {

// The terms of a `factor`, an `energy` or a `require`. `energy sum(e for ...)` is the plate of
// `energy e`, and likewise a `factor` of a `product` and a `require` of an `all`.
std::vector<Term> ground_potential(Session& session, const FramePtr& frame,
                                   const ast::Potential& statement, Span span);

}  // namespace sepset::semantics
