#pragma once

#include <cstddef>
#include <vector>

namespace sepset::sparse {

// Every row and vector here has room for a multiple of this.
inline constexpr int kWidestRun = 16;

// out = scale * (start + sign * the sum of the products), on a rectangle of arrays that share their
// pitch. Every step of a multigrid has this form.
template <class T>
struct Pass {
  struct Product {
    const T* a;
    const T* b;
    const T* c = nullptr;  // in all the products of a pass, or in none
  };

  T* out = nullptr;
  int rows = 0;
  int cols = 0;
  T sign = 1;
  const T* start = nullptr;  // or 0
  const T* scale = nullptr;  // or 1
  std::vector<Product> products;
};

// Rows [begin, end). A float that is nearly too small for its type becomes 0.
void run_rows(const Pass<float>& pass, std::size_t pitch, int begin, int end);
void run_rows(const Pass<double>& pass, std::size_t pitch, int begin, int end);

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
