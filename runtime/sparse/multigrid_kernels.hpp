#pragma once

#include <cmath>
#include <cstddef>
#include <vector>

namespace sepset::sparse {

// Every row and vector here has room for a multiple of this.
inline constexpr int kWidestRun = 16;

// Without the subnormal numbers on which some processors are very slow.
inline float in_float(double value) {
  constexpr float kNegligible = 1e-25F;
  const auto near = static_cast<float>(value);
  return std::abs(near) < kNegligible ? 0 : near;
}

// out = scale * (start + sign * the sum of the products), on a rectangle of arrays that share their
// pitch. Every step of a multigrid has this form.
template <class T, class Weight = T>
struct Pass {
  struct Product {
    const Weight* a;
    const T* b;
    const Weight* c = nullptr;  // only in a GalerkinPass
  };

  T* out = nullptr;
  int rows = 0;
  int cols = 0;
  T sign = 1;
  const T* start = nullptr;  // or 0
  const T* scale = nullptr;  // or 1
  std::vector<Product> products;
};

using GalerkinPass = Pass<double, float>;

// Rows [begin, end). A float that is nearly too small for its type becomes 0.
void run_rows(const Pass<float>& pass, std::size_t pitch, int begin, int end);
void run_rows(const Pass<double>& pass, std::size_t pitch, int begin, int end);
void run_rows(const GalerkinPass& pass, std::size_t pitch, int begin, int end);

double inner_product(const double* a, const double* b, std::size_t count);
double inner_product(const float* a, const float* b, std::size_t count);

// The vectors of conjugate gradients.
struct Krylov {
  double* x;
  double* residual;
  double* direction;
  const double* image;      // A times the direction
  float* rough_residual;    // for the preconditioner
  const float* correction;  // from it
  const float* inverse_diagonal;
};

// The greatest magnitudes.
struct Extremes {
  double x = 0;
  double direction = 0;
  double residual = 0;  // over the diagonal
};

// direction = correction + beta * direction
void turn(const Krylov& vectors, double beta, std::size_t begin, std::size_t end);
// x += alpha * direction, and the residuals follow.
Extremes advance(const Krylov& vectors, double alpha, std::size_t begin, std::size_t end);

}  // namespace sepset::sparse
