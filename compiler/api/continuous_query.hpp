#pragma once

#include "compiler/api/answering.hpp"
#include "compiler/queries/kinds.hpp"

namespace sepset {

// Whether the answer depends on a real or an int that is not observed, and so is no job for a
// factor graph.
bool has_hidden_numbers(const Model& model, const Evidence& evidence, const Query& query);

// Throws NoAnswer or InputError.
Answer answer_continuous(const Question& question, Stats& stats);

}  // namespace sepset
