#pragma once

#include <optional>

#include "compiler/api/answering.hpp"
#include "compiler/lowering/finite_part.hpp"
#include "compiler/lowering/lower.hpp"

// A question goes to the engines for hidden numbers only if its answer depends on one.
namespace sepset {

// A quick test. If it fails, the question is one for the model's factor graph as it stands.
bool involves_numbers(const Model& model, const Evidence& evidence, const Query& query);

// The same for many queries, with one look at the model. Borrows its arguments.
class NumberTest {
 public:
  NumberTest(const Model& model, const Evidence& evidence);

  [[nodiscard]] bool involved_in(const Query& query) const;

 private:
  const Model& model_;
  const Evidence& evidence_;
  bool has_numbers_;
  bool always_ = false;  // the terms or the evidence involve numbers
};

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
Answer answer_by_route(const Question& question, const Route& route, Stats& stats);

// Throws the explanation if the terms without hidden numbers are enough to rule the evidence out.
void require_possible_states(const Question& question);

// The most by which a sum that the answer depends on has been rounded. A barren one does not count.
double rounding_in(const Question& question, const Lowered& lowered);

// The query that a route's part is first asked. It involves no numbers.
Query finite_query(const Route& route);

}  // namespace sepset
