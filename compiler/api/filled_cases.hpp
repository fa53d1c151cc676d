#pragma once

#include "compiler/data/records.hpp"
#include "compiler/model/domain.hpp"
#include "runtime/learning/structure/graphs.hpp"
#include "runtime/support/context.hpp"

namespace sepset {

// The cases of a learned network, kept because a fit cannot integrate a blank measurement that an
// observed one depends on, in a row whose other blanks have too many states.
struct CasesWithGaps {
  structure::Sample sample;
  std::vector<std::string> names;  // per column
  std::vector<Domain> domains;
  structure::ParentSets dag;

  // The first column with such a blank.
  [[nodiscard]] std::optional<Index> find_gap() const;
  // The columns with their blanks drawn by stochastic EM, and last a column of weights. A stop
  // cuts the draws short, but they still follow the network.
  [[nodiscard]] std::vector<MemoryColumn> fill(const Context& context) const;
};

}  // namespace sepset
