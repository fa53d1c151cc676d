#pragma once

#include "compiler/api/answering.hpp"
#include "compiler/api/query_plan.hpp"
#include "compiler/queries/kinds.hpp"

namespace sepset {

// By the engines for hidden numbers. The query has its default targets. Throws NoAnswer or
// InputError.
Answer answer_continuous(const Question& question, Stats& stats);
// What `auto` will run for it, and why.
QueryPlan plan_continuous(const Question& question);

}  // namespace sepset
