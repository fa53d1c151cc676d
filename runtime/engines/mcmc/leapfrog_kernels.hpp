#pragma once

#include <cstddef>

// The loops of a Hamiltonian trajectory, over vectors of any length.
namespace sepset::continuous {

double inner_product(const double* a, const double* b, std::size_t size);
void add_scaled(double factor, const double* a, std::size_t size, double* sum);
void add_scaled_product(double factor, const double* a, const double* b, std::size_t size,
                        double* sum);

// The momenta along a piece of a trajectory.
struct Momenta {
  const double* first;
  const double* last;
  const double* sum;
};

// Writes the sum of two pieces, which may replace the first's. Returns whether they turn back: as a
// whole, or either with the nearest point of the other.
bool turns_back(Momenta a, Momenta b, std::size_t size, double* sum);

}  // namespace sepset::continuous
