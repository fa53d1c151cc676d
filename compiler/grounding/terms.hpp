#pragma once

#include "compiler/checking/specializer.hpp"

// Each is an action for specialize(): it grounds one statement for the specializer's instances.
namespace sepset::semantics {

Term ground(Specializer& s, const ast::Conditional& statement, Span span);
// One term, or one for each element of a simplex.
std::vector<Term> ground(Specializer& s, const ast::Definition& statement, Span span);
Term ground(Specializer& s, ast::Potential::Kind kind, Scalar formula, Span statement,
            Span expression);
// The edge between nodes k and k + 1.
Term ground(Specializer& s, const ast::Edges& statement, std::size_t k);
Term ground_energy(Specializer& s, Scalar energy, Span statement, Span expression);
Term ground_event(Specializer& s, const ast::Expr& event);

Scalar potential_of(Specializer& s, const ast::Potential& statement);

// The variables that an expression names outright, or else an error that says what `role` needs.
Variables named_variables(Specializer& s, const Value& value, std::string_view role);

}  // namespace sepset::semantics
