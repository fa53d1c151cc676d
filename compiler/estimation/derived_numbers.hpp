#pragma once

#include "compiler/model/quantity.hpp"
#include "compiler/queries/kinds.hpp"

namespace sepset {

// Works out the quantities from each row of a map's or a sample's states, into its `numbers`. Its
// targets must hold all that they read. Only the first `kept` states of each row stay.
void derive_numbers(const Question& question, std::span<const Quantity> quantities,
                    std::size_t kept, Answer& answer);

}  // namespace sepset
