#pragma once

#include "runtime/sparse/parity_layout.hpp"

namespace sepset::sparse {

// The matrix P that takes the coarser grid, which is the sites of even row and column, to one
// layer. For each step from a coarse site, by weight_index: a plane of its weights at that site.
using Interpolation = std::array<Buffer<float>, 9>;
constexpr std::size_t weight_index(Site step) { return (step.rows + 1) * 3 + step.cols + 1; }

// The weights follow the entries, so that a correction does not cross a weak edge (Dendy 1982,
// "Black box multigrid").
Interpolation interpolation_of(const SplitStencil<double>& fine, std::size_t layer);

// P' A P, with an Interpolation per layer.
SplitStencil<double> coarsened(const SplitStencil<double>& fine,
                               std::span<const Interpolation> weights, const Context& context);

}  // namespace sepset::sparse
