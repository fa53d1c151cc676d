#pragma once

#include "runtime/gauss_transform/matrix.hpp"

namespace sepset::gauss {

// Points as weighted means of the corners of their simplices in the permutohedral lattice (Adams,
// Baek and Davis 2010). Spreading a point over its corners blurs it, so the kernel between corners
// is narrower than that between points by what both ends have added.
struct Embedding {
  // `blur` is the variance that spreading adds to each coordinate, on average. It is below 1/4.
  Embedding(const Points& points, double blur, const Context& context);

  Points corners;           // in units of their own kernel
  Buffer<Index> corner_of;  // dimensions + 1 for each point
  Buffer<float> shares;     // likewise
  Buffer<float> own;        // the kernel that each point gets with itself
};

}  // namespace sepset::gauss
