#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "compiler/estimation/readout.hpp"
#include "compiler/lowering/lower.hpp"
#include "compiler/queries/kinds.hpp"
#include "runtime/dispatch/solve.hpp"

// A `mean` or a `summary` that has quantities: which method answers which, under each engine. Each
// function throws InputError for an expression without a value at a possible state.
namespace sepset {

// The engine must be one that gives marginals.
Answer answer_quantities(const Question& question, const Lowered& lowered);

// For each quantity, what `auto` has exactly.
std::vector<std::optional<Estimates>> exact_estimates(const Question& question,
                                                      const Lowered& lowered);

// What `auto` will do.
PlanSummary describe_quantities(const Question& question, const Lowered& lowered);

// A query that is planned once, for any evidence on some variables of the graph. It borrows the
// question's parts and the graph. `skipped` flags default targets to leave out.
struct RowPlan {
  std::function<Answer(std::span<const State> row, const std::vector<bool>& skipped)> solve;
  double bytes = 0;
};

// No value unless it is exact.
std::optional<RowPlan> plan_quantities(const Question& question, const Lowered& lowered,
                                       std::span<const VarId> observable);

}  // namespace sepset
