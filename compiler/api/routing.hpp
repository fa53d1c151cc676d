#pragma once

#include <optional>

#include "compiler/api/answering.hpp"
#include "compiler/lowering/finite_part.hpp"

// A question goes to the engines for hidden numbers only if its answer depends on one.
namespace sepset {

// A quick test. If it fails, the question is one for the model's factor graph as it stands.
bool involves_numbers(const Model& model, const Evidence& evidence, const Query& query);

struct Route {
  // Without it, the question needs a density.
  std::optional<semantics::FinitePart> part;
  // With its default targets. For a part, definitions are written into its event and quantities.
  Query query;
  // Of a map or a sample on a part: the numbers among its targets, which follow from the states.
  std::vector<Quantity> derived;
};

// For a question that involves numbers. Both throw NoAnswer or InputError.
Route route_of(const Question& question);
Answer answer_routed(const Question& question, Stats& stats);

// Throws the explanation if the terms without hidden numbers are enough to rule the evidence out.
void require_possible_states(const Question& question);

// The query that a route's part is first asked. It involves no numbers.
Query finite_query(const Route& route);

}  // namespace sepset
