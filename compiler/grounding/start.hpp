#pragma once

#include "compiler/checking/session.hpp"

namespace sepset::semantics {

inline constexpr std::string_view kStartOption = "start";

// Fills in Query::start from `using newton(start = e)`, once the model has its evidence. `e` is a
// number for all hidden numbers, an array for the one hidden array of its shape, or a map from the
// names of variables to either.
void ground_start(Session& session, const ast::Query& written, Query& query);

}  // namespace sepset::semantics
