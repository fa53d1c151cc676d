#pragma once

#include "compiler/lowering/part.hpp"

namespace sepset::semantics {

// A formula over two axes whose states are sites of a grid with these sizes, as one over how far
// the second lies from the first. That has an axis of 2 n - 1 steps for each size n, with slots
// from `first_slot` on. Nothing unless moving both sites alike is sure to change nothing.
std::optional<Bound> by_displacement(Arena& arena, const Bound& bound,
                                     std::span<const std::size_t> sizes, std::uint32_t first_slot,
                                     const Context& context);

}  // namespace sepset::semantics
