#pragma once

#include <optional>
#include <string>

#include "compiler/checking/session.hpp"
#include "compiler/model/quantity.hpp"

namespace sepset::semantics {

// A target of `mean` or `summary`. No value if it has no name of its own and only lists variables.
// Throws Error.
std::optional<Quantity> ground_quantity(Session& session, const ast::Expr& expr,
                                        const ast::Name* name);

// The same for a variable with numeric states.
Quantity quantity_of(Session& session, const Target& target, Span span);

}  // namespace sepset::semantics
