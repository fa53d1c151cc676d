#pragma once

#include <vector>

#include "runtime/graph/ids.hpp"
#include "runtime/support/buffer.hpp"

namespace sepset {

// A term on every pair of a grid's sites, which is never listed:
//   energy(x) = sum over p < q of  V(x_p, x_q) exp(-|f_p - f_q|^2 / 2).
struct GaussianPairs {
  VarRange sites;
  std::vector<std::size_t> shape;
  State labels = 0;
  std::vector<double> table;             // V: finite and symmetric
  std::vector<Buffer<double>> features;  // each has a coordinate of f for every site
};

}  // namespace sepset
