#pragma once

#include <optional>

#include "compiler/api/query_groups.hpp"
#include "compiler/queries/kinds.hpp"
#include "runtime/support/function_ref.hpp"

// Queries that would each lower the model and solve it, answered by one exact elimination. Those
// that cannot be are left for the caller, who will also find what is wrong with them.
namespace sepset {

inline constexpr std::size_t kManyQueries = 16;

using KeepAnswer = FunctionRef<void(const Query*, Answer&&)>;

// A probability, or a mean or a summary of expressions, for `auto`.
bool asks_for_quantities(const Query& query);
// One query with the quantities of them all, which have the same evidence.
Query merge_quantities(const QueryGroup& queries, Query::Kind kind);

// For queries with this evidence, which involve no numbers. Removes those that it answers.
void answer_as_quantities(const Model& model, const Evidence& evidence, QueryGroup& queries,
                          std::size_t fewest, const Context& context, KeepAnswer keep);

// For queries that each observe a few variables of their own: P(t | e) = P(t, e) / P(e), from
// joint tables under `base`. Removes those that it answers, and returns what they cost together.
std::optional<ExactCost> answer_from_joints(const Model& model, const Evidence& base,
                                            std::vector<QueryGroup>& by_evidence,
                                            const Context& context, KeepAnswer keep);

}  // namespace sepset
