#pragma once

#include <span>

#include "compiler/checking/specializer.hpp"
#include "compiler/grounding/compile.hpp"

// What follows a query's bar, and what the command line says in the same words.
namespace sepset::semantics {

// The call, if this is `do(...)` and no function of that name can be meant.
const ast::Call* as_intervention(const Session& session, const ast::Given& given);

// `layer`, and the findings as more of that same layer.
Evidence ground_evidence(Specializer& s, std::span<const Finding> findings, Evidence layer = {});

}  // namespace sepset::semantics
