#pragma once

#include "compiler/lowering/graph_builder.hpp"

// Terms that have an expression. Each throws Error for a wrong number, and NoAnswer past a limit.
namespace sepset::semantics {

// Whether a table is worth avoiding. Few variables with many states make a large one too, but
// helpers seldom shrink that.
bool is_wide(const Space& space);

void add_formula_term(const Term& term, bool wide_tables, GraphBuilder& builder);

// Returns the helper that is 1 where the event holds.
VarId add_event(const Term& event, bool wide_tables, GraphBuilder& builder);

}  // namespace sepset::semantics
