#pragma once

#include <span>

#include "compiler/diagnostics/costly_term.hpp"
#include "compiler/lowering/graph_builder.hpp"

namespace sepset::semantics {

// Its place and its variables, which are the model's. The words are left to the caller.
CostlyTerm costly_term(std::string_view cause, const Model& model, const Term& term,
                       std::span<const VarId> variables);
// "a, b, c, d and 3 more"
std::string list_variables(const CostlyTerm& term);

// For a term with a table over these variables.
CostlyTerm costly_table(const Model& model, const Term& term, std::span<const VarId> variables);

// Runs `add`. Where that is too large, and the term's table is why, throws TooCostly.
void blaming(const Term& term, const GraphBuilder& builder, FunctionRef<void()> add);

}  // namespace sepset::semantics
