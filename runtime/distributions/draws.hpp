#pragma once

#include "runtime/support/random.hpp"

// The draws that the others are made of.
namespace sepset::distributions {

double draw_normal(Random& random);
double draw_exponential(Random& random);
// The logarithm of a Gamma(shape, 1), which for a small shape is itself too small for a double.
double draw_log_gamma(Random& random, double shape);
double draw_poisson(Random& random, double rate);
double draw_binomial(Random& random, double n, double p);

}  // namespace sepset::distributions
