#pragma once

#include "compiler/estimation/expectations.hpp"

// I(X; Y) = H(X) - sum over y of P(y) H(X | y), so one pass for each state of Y serves every X.
namespace sepset {

Answer answer_information(const Question& question, const Lowered& lowered);
std::optional<RowPlan> plan_information(const Question& question, const Lowered& lowered,
                                        std::span<const VarId> observable);

}  // namespace sepset
