#pragma once

#include "compiler/checking/session.hpp"

// Each throws Error.
namespace sepset::semantics {

Query ground_query(Session& session, const ast::Query& written);
// Once all terms are known: the mean of a variable that a long sum defines gets quantities, so
// that it can be had from the addends.
void ask_for_defined_sums(Session& session, std::span<Query> queries);
Assertion ground_assertion(Session& session, const ast::Assert& assertion, Span span);
std::vector<Target> ground_targets(Session& session, const ast::Expr& variables);
// That of a query may have a `start`, which is left to ground_start.
Engine ground_engine(Session& session, const ast::EngineCall& call, bool of_query = false);

}  // namespace sepset::semantics
