#pragma once

#include <string>

#include "compiler/syntax/ast.hpp"

namespace sepset {

// Each throws InputError with all the syntax errors that it found. The caller keeps `source` alive.

ast::File parse_file(SharedSource source);
// Leaves out the statements with syntax errors. Throws only for a text past the limits. If given,
// `whole` says whether it has left none out.
ast::File parse_sound_statements(const SharedSource& source, bool* whole = nullptr);
// `[NAME =] KIND(...) [using ENGINE]`; the name defaults to the kind.
ast::Query parse_query(const Source& source);
ast::EngineCall parse_engine(const Source& source);
// One piece of what follows a query's bar.
ast::Given parse_given(const Source& source);
ast::Expr parse_expression(const Source& source);

}  // namespace sepset
