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

// A `:=` over more variables than this is long.
inline constexpr std::size_t kLongDefinition = 16;
// The `:=` of finite variables by sums, if one of them is long. A mean is read off their addends.
std::vector<const Term*> definitions_by_sums(const Model& model);

}  // namespace sepset::semantics
