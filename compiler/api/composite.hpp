#pragma once

#include "compiler/estimation/expectations.hpp"

// The queries that are more than one task on the model's graph: those with an expression among
// their targets, and the information about a variable.
namespace sepset {

inline bool is_composite(const Query& query) {
  return !query.quantities.empty() || !query.about.empty();
}

// Whether the query's graph leaves Gaussian kernels on all pairs to mean field.
bool filters_pairs(const Model& model, const Query& query);

// The query's graph. An event that is too wide for one is left out of it: see lacks_event.
Lowered lower_for_answer(const Model& model, const Evidence& evidence, const Query& query,
                         const Context& context);
// If so, the probability is answered as the mean of its event.
inline bool lacks_event(const Query& query, const Lowered& lowered) {
  return query.event && !lowered.event;
}
Query as_mean_of_event(const Query& query);

Answer answer_composite(const Question& question, const Lowered& lowered);
// No value if each row has to be answered anew.
std::optional<RowPlan> plan_composite(const Question& question, const Lowered& lowered,
                                      std::span<const VarId> observable);

// Every answer from a graph of lower_for_answer() has to pass through this.
void note_rounding(const Question& question, const Lowered& lowered, Answer& answer);

}  // namespace sepset
