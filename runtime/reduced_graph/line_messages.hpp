#pragma once

#include "runtime/graph/sparsity.hpp"

// Messages through a spring along one axis of a grid, by distance transforms (Felzenszwalb and
// Huttenlocher 2012). All numbers are energies.
namespace sepset::reduced {

// Whether the table is a Sparsity::Line whose energy V is convex in the step. Then a later site's
// best source is never an earlier one, and a message takes time linear in the sites.
bool is_convex_line(const Sparsity& sparsity, const double* energies);

// To axis `at` of such a table: out[b] = min over a of in[a] + V(a, b).
void min_along_lines(const Sparsity& sparsity, std::size_t at, const double* energies,
                     const double* in, double* out);
// The same with -ln of the sum of exp(-...) for the minimum, and energies of any range.
void sum_along_lines(const Sparsity& sparsity, std::size_t at, const double* energies,
                     const double* in, double* out);

}  // namespace sepset::reduced
