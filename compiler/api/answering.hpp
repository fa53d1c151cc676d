#pragma once

#include <span>
#include <vector>

#include "compiler/api/bulk_answers.hpp"
#include "compiler/api/program.hpp"

namespace sepset {

// The way from queries to answers: lay the evidence, lower, solve, and gather the results.

// The query's own evidence laid over `base`.
Evidence evidence_for(const Evidence& base, const Query& query);

// On the factor graph, for a question that involves no numbers. Throws NoAnswer.
Answer answer_finite(const Question& question, Stats& stats);
// Throws NoAnswer.
Answer answer_query(const Model& model, const Evidence& base, const Query& query,
                    const Context& context, Stats& stats);
// Lowers once per set of evidence. A query without an answer gets its `failure` set. Events and
// expressions share an elimination if there are at least `fewest_to_merge`.
std::vector<Answer> answer_queries(const Model& model, const Evidence& base,
                                   std::span<const Query> queries, const Context& context,
                                   Stats& stats, std::size_t fewest_to_merge = kManyQueries);

Answer failed_answer(const Query& query, const NoAnswer& error);

// For evidence that has proved impossible: the error that names a minimal set of observations that
// conflict or, if the model needs none, a minimal set of terms. The search has a deadline.
NoAnswer explain_impossible(const Model& model, const Evidence& evidence, const Context& context);

// Returns work(), and puts that error in place of a bare "impossible".
template <class Work>
auto explaining(const Model& model, const Evidence& evidence, const Context& context, Work work) {
  try {
    return work();
  } catch (const NoAnswer& error) {
    if (error.reason() != NoAnswer::Reason::impossible) throw;
  }
  throw explain_impossible(model, evidence, context);
}

}  // namespace sepset
