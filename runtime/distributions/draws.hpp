#pragma once

#include <span>

#include "runtime/support/random.hpp"

// The draws that the others are made of.
namespace sepset::distributions {

double draw_normal(Random& random);
double draw_exponential(Random& random);
// Gamma(shape, 1), for a shape of at least 1.
double draw_gamma(Random& random, double shape);
// The logarithm of a Gamma(shape, 1), which for a small shape is itself too small for a double.
double draw_log_gamma(Random& random, double shape);
double draw_poisson(Random& random, double rate);
double draw_binomial(Random& random, double n, double p);
// A position, in proportion to its weight. One of them is above 0.
std::size_t draw_by_weight(Random& random, std::span<const double> weights);
// The same for exp(-energy). It overwrites the energies.
std::size_t draw_by_energy(Random& random, std::span<double> energies);

}  // namespace sepset::distributions
