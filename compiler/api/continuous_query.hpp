#pragma once

#include "compiler/api/answering.hpp"
#include "compiler/queries/kinds.hpp"

namespace sepset {

// By the engines for hidden numbers. The query has its default targets. Throws NoAnswer or
// InputError.
Answer answer_continuous(const Question& question, Stats& stats);

}  // namespace sepset
