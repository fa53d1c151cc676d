#pragma once

#include <optional>
#include <vector>

#include "compiler/lowering/chains.hpp"
#include "compiler/lowering/part.hpp"

// Between a part of a term and its helpers.
namespace sepset::semantics {

// For the instance `row`. `places` has the graph's variable for each slot; without them no sum is
// shared.
SumSetting sum_setting(const Part& part, std::size_t row, std::vector<VarId> places);

// Narrows the formula once for all the instances of a slice. False, with nothing added, if their
// chains differ or one has a fault.
bool add_common_chain(const Part& whole, const Slice& slice);

// The state that the formula gives the part's child, if it is a `:=` of a child with many states.
std::optional<Scalar> defined_state(const Part& part, const Bound& bound);
// Its table over `space`, where the child is last. A row without a state must not be possible.
Tables definition_table(Scalar state, Space space, GraphBuilder& builder);

// Whether the table hardly changes where each rounded sum moves by its usual error.
bool bears_rounding(const HelperChains& chains, const Space& space, const Entries& table,
                    bool conditional);

}  // namespace sepset::semantics
