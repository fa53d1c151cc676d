#include "runtime/learning/likelihood/stand_ins.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/formula/kernels.hpp"
#include "runtime/support/buffer.hpp"

namespace sepset::learning {

// Modified Gram-Schmidt gives a root R' R of the covariance, which loses half as many digits as the
// covariance itself would. The new points are mean + R' v, for the corners v of a regular simplex.
void condense(std::vector<double>& rows, std::size_t width) {
  const std::size_t count = rows.size() / width;
  if (count <= width || !std::ranges::all_of(rows, [](double x) { return std::isfinite(x); }))
    return;
  double total = 0;
  for (std::size_t i = 0; i < count; ++i) total += rows[i * width];
  const std::vector<double> first(rows.data(), rows.data() + width);

  // By columns. The first is constant, so that taking it out of the others centres them.
  Buffer<double> matrix(count * width + formula::kWidestVector, 0.0);
  for (std::size_t i = 0; i < count; ++i) {
    const double root = matrix[i] = std::sqrt(rows[i * width] / total);
    for (std::size_t k = 1; k < width; ++k)
      matrix[k * count + i] = root * (rows[i * width + k] - first[k]);
  }
  const std::vector<double> ones(formula::kWidestVector, 1.0);
  const auto dot = [&](std::size_t j, std::size_t k) {
    return formula::dot_lanes(&matrix[j * count], {&matrix[k * count], ~std::size_t{0}},
                              {ones.data(), 0}, count);
  };
  std::vector<double> lengths(width);
  for (std::size_t k = 0; k < width; ++k) lengths[k] = std::sqrt(dot(k, k));
  std::vector<std::vector<double>> roots;  // the first has the means
  for (std::size_t j = 0; j < width; ++j) {
    constexpr double kRounding = 1e-14;
    const double length = std::sqrt(dot(j, j));
    if (length <= kRounding * lengths[j]) continue;
    std::vector<double>& root = roots.emplace_back(width);
    root[j] = length;
    for (std::size_t k = j + 1; k < width; ++k) {
      root[k] = dot(j, k) / length;
      const double share = root[k] / length;
      for (std::size_t i = 0; i < count; ++i)
        matrix[k * count + i] -= share * matrix[j * count + i];
    }
  }

  const std::size_t corners = roots.size();
  rows.clear();
  for (std::size_t i = 0; i < corners; ++i) {
    rows.push_back(total / static_cast<double>(corners));
    for (std::size_t k = 1; k < width; ++k) rows.push_back(roots[0][k]);
    double* const point = &rows[i * width];
    for (std::size_t j = std::max<std::size_t>(i, 1); j < corners; ++j) {  // Helmert's contrasts
      const auto n = static_cast<double>(j);
      const double share =
          (i == j ? -n : 1) * std::sqrt(static_cast<double>(corners) / (n * n + n));
      for (std::size_t k = 1; k < width; ++k) point[k] += share * roots[j][k];
    }
    for (std::size_t k = 1; k < width; ++k) point[k] += first[k];
  }
}

}  // namespace sepset::learning
