#pragma once

#include <unordered_map>

#include "compiler/checking/session.hpp"

namespace sepset::semantics {

// How the parts of a term make up the whole: energies add up, factors multiply, and of conditions
// all hold, or none does.
enum class Fold : std::uint8_t { sum, product, all, none };

Fold fold_of(ast::Potential::Kind kind);

// The calls of `sum`, `mean`, `product`, `all` and `any` that, to judge by the syntax alone, give
// parts of the statement's term.
std::unordered_map<const ast::Expr*, Fold> find_reductions(const Session& session,
                                                           const ast::Potential& statement);

}  // namespace sepset::semantics
