#pragma once

#include <vector>

#include "compiler/model/model.hpp"

namespace sepset {

// The arrays of reals and ints that a query of this kind is about when it names no target. Those
// that are read or defined always count. The others, on which nothing depends, count only beside a
// hidden number that is read, or where no finite variable is left to ask about.
std::vector<Target> default_numbers(const Model& model, const Evidence& evidence, Query::Kind kind);

// The query's own targets, each once. With none, the variables of finite domains that suit its kind
// and are not wholly observed, and its default_numbers, in the model's order.
std::vector<Target> targets_or_default(const Model& model, const Evidence& evidence,
                                       const Query& query);

// What a model with no query is asked: `marginals()`, and a summary of the numbers that matter.
std::vector<Query> default_queries(const Model& model, const Evidence& evidence);

}  // namespace sepset
