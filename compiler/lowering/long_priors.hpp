#pragma once

#include <vector>

#include "compiler/evaluation/arena.hpp"
#include "runtime/learning/problem.hpp"

namespace sepset::semantics {

// The same prior, in which addends that differ only in their constants have become the instances of
// one formula. So a Dirichlet over a vocabulary is a plate over the words, and has its closed form.
std::vector<learning::Factors> with_addends_as_plates(learning::Factors prior, Arena& arena);

}  // namespace sepset::semantics
