#pragma once

#include <span>
#include <unordered_map>

#include "compiler/api/program.hpp"
#include "compiler/diagnostics/costly_term.hpp"
#include "runtime/dispatch/solve.hpp"

namespace sepset {

// What `auto` will do for a numeric query.
struct QueryPlan : PlanSummary {
  bool loops = false;  // among the unobserved variables, once wide terms are split
  // If the answer depends on hidden numbers: how many variables are inferred, and why by that
  // engine. The cost and the reason then mean nothing.
  std::optional<std::size_t> hidden_numbers;
  std::string why;
  bool brief_search = false;  // comes before the elimination, and may answer in its place
  std::vector<CostlyTerm> costly_terms;  // to blame, where exact inference is slow or too large
  double rounding = 0;                   // as in Answer
};

// Lowers the model, which validates every number in it, and plans without running an engine. `all`
// are the queries that are asked at once. Throws NoAnswer if a bounded search shows the evidence,
// or the model, to be impossible.
QueryPlan plan_query(const Program& program, const Query& query, std::span<const Query> all = {});

// The plans of the queries that are many, and share one exact elimination. Each has its whole cost.
std::unordered_map<const Query*, QueryPlan> plan_in_bulk(const Program& program,
                                                         std::span<const Query> queries);

}  // namespace sepset
