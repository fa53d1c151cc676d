#pragma once

#include "runtime/reduced_graph/reduced_graph.hpp"

namespace sepset::reduced {

// Whether the table is a pair's band, with zeros around it and a modest range.
bool is_plain_band(const Table& table);

// out[k] = -ln of the sum over a of exp(-(table[a, k] + in[a])), where k is on axis `at`. The
// energies of `in` may span any range, as the tails on a long band do, yet it takes one exp() for
// each state and none for each entry. `weights` are the table's; each scratch holds `in` and `out`.
void band_message(const Sparsity& band, std::size_t at, const double* energies,
                  const double* weights, const double* in, double* scratch, double* more_scratch,
                  double* out);

}  // namespace sepset::reduced
