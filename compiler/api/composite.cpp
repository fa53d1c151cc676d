#include "compiler/api/composite.hpp"

#include "compiler/api/information.hpp"
#include "compiler/api/query_task.hpp"

namespace sepset {

Answer answer_composite(const Question& question, const Lowered& lowered) {
  require_ability(question.query.engine, lowered.graph, {.kind = Task::Kind::marginals});
  return question.query.about.empty() ? answer_quantities(question, lowered)
                                      : answer_information(question, lowered);
}

std::optional<RowPlan> plan_composite(const Question& question, const Lowered& lowered,
                                      std::span<const VarId> observable) {
  return question.query.about.empty() ? plan_quantities(question, lowered, observable)
                                      : plan_information(question, lowered, observable);
}

}  // namespace sepset
