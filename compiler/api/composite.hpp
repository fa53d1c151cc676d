#pragma once

#include "compiler/estimation/expectations.hpp"

// The queries that are more than one task on the model's graph: those with an expression among
// their targets, and the information about a variable.
namespace sepset {

inline bool is_composite(const Query& query) {
  return !query.quantities.empty() || !query.about.empty();
}

Answer answer_composite(const Question& question, const Lowered& lowered);
// No value if each row has to be answered anew.
std::optional<RowPlan> plan_composite(const Question& question, const Lowered& lowered,
                                      std::span<const VarId> observable);

}  // namespace sepset
