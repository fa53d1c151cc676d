#pragma once

#include "compiler/api/fit_cases.hpp"

// The fitting process's end of a ShardLink. FitShard is the other.
namespace sepset {

// As survey_cases on all the shards' rows in turn.
std::vector<ColumnSurvey> survey_shards(const FitOptions& options,
                                        std::optional<std::size_t> weights,
                                        std::span<const std::vector<std::size_t>> groups);

// Borrows the options.
learning::Shards reach_shards(const FitOptions& options, const FitBasis& basis,
                              const Spellings& spellings, bool sums_rows, const Context& context);

}  // namespace sepset
