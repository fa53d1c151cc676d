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

// Rows that lie a pitch apart, or one row that stands for all.
template <class T>
struct Coefficients {
  // Of the row that starts at `row` in a full array.
  const T* operator+(std::size_t row) const { return data + (row & row_mask); }

  const T* data = nullptr;
  std::size_t row_mask = ~std::size_t{0};
};

template <class T>
struct Product {
  Coefficients<T> a;
  const float* b;
  const float* c = nullptr;  // only in a GalerkinPass
};

// out = scale * (start + sign * the sum of the products), on a rectangle of arrays that share their
// pitch. Every step of a multigrid has this form.
template <class T>
struct Pass {
  T* out = nullptr;
  int rows = 0;
  int cols = 0;
  T sign = 1;
  const T* start = nullptr;  // or 0
  const T* scale = nullptr;  // or 1
  std::vector<Product<T>> products;
};

using GalerkinPass = Pass<double>;

// Rows [begin, end). A float that is nearly too small for its type becomes 0.
void run_rows(const Pass<float>& pass, std::size_t pitch, int begin, int end);
void run_rows(const GalerkinPass& pass, std::size_t pitch, int begin, int end);

double inner_product(const float* a, const float* b, std::size_t count);

// Conjugate gradients at the sites of one layer and colour. The direction p is rounded to floats
// before it is used, and A p is worked out in doubles, so x and the residual stay in step. That is
// done twice, which is quicker than to store it.
struct Krylov {
  int rows;
  int cols;
  std::vector<Product<double>> image;  // A p
  const float* direction;
  float* residual;   // rounded, for the preconditioner
  float* remainder;  // what the rounding took
  const float* inverse_diagonal;
};

// p' A p, over rows [begin, end).
double curvature(const Krylov& part, std::size_t pitch, int begin, int end);
// residual -= alpha A p. Returns its greatest magnitude over the diagonal.
double advance(const Krylov& part, double alpha, std::size_t pitch, int begin, int end);
// direction = correction + beta * direction. Returns its greatest magnitude.
double turn(float* direction, const float* correction, double beta, std::size_t count);
// x += alpha * the two interleaved, for any count. Returns its greatest magnitude.
double add_interleaved(double* x, double alpha, const float* even, const float* odd,
                       std::size_t count);

}  // namespace sepset::sparse
