#pragma once

#include "compiler/api/answering.hpp"

namespace sepset {

// Queries with this evidence, which all involve numbers. Where several ask one engine for means or
// summaries on the density, they share its run. Each answer goes to `keep`, with its `failure` set
// if there is none.
void answer_with_numbers(const Model& model, const Evidence& evidence, const QueryGroup& queries,
                         const Context& context, Stats& stats, KeepAnswer keep);

}  // namespace sepset
