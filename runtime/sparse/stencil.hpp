#pragma once

#include <array>
#include <vector>

#include "runtime/graph/grid.hpp"
#include "runtime/sparse/matrix.hpp"

namespace sepset::sparse {

// A symmetric matrix with a row for each layer and site of a grid, in which only neighbours meet.
// A vector has its layers one after the other, each row by row.
template <class T>
struct StencilOf {
  // A site itself, and then Grid::kSteps.
  static constexpr std::array<Grid::Step, 5> kSteps{{{0, 0}, {0, 1}, {1, 0}, {1, 1}, {1, -1}}};

  StencilOf() = default;
  StencilOf(int height, int width, std::size_t layer_count)
      : rows(height), cols(width), layers(layer_count), arrays(layers * layers * kSteps.size()) {}

  // For each site p, the entry between layer a at p and layer b at p + kSteps[k]; or empty, for
  // zeros. With k = 0, a is at least b. A step that leaves the grid has 0.
  Buffer<T>& at(std::size_t a, std::size_t b, std::size_t k) {
    return arrays[(a * layers + b) * kSteps.size() + k];
  }
  [[nodiscard]] const Buffer<T>& at(std::size_t a, std::size_t b, std::size_t k) const {
    return arrays[(a * layers + b) * kSteps.size() + k];
  }
  // Calls visit(a, b, k) for each array that is not empty.
  template <class Visit>
  void for_each_array(Visit visit) const {
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      const std::size_t block = i / kSteps.size();
      if (!arrays[i].empty()) visit(block / layers, block % layers, i % kSteps.size());
    }
  }
  [[nodiscard]] std::size_t sites() const { return static_cast<std::size_t>(rows) * cols; }
  [[nodiscard]] std::size_t size() const { return layers * sites(); }

  int rows = 0;
  int cols = 0;
  std::size_t layers = 0;
  bool wraps_rows = false;
  bool wraps_cols = false;
  std::vector<Buffer<T>> arrays;
};

using Stencil = StencilOf<double>;

// Calls visit(i, j, entry) for each entry of one triangle that is not 0. It may set the entry.
template <class Matrix, class Visit>
void for_each_entry(Matrix& stencil, Visit visit) {
  stencil.for_each_array([&](std::size_t a, std::size_t b, std::size_t k) {
    const Grid::Step step = Stencil::kSteps[k];
    auto* entry = stencil.at(a, b, k).data();
    auto i = static_cast<Index>(a * stencil.sites());
    for (int row = 0; row < stencil.rows; ++row) {
      const std::size_t start =
          b * stencil.sites() +
          static_cast<std::size_t>((row + step.rows) % stencil.rows) * stencil.cols;
      for (int col = 0; col < stencil.cols; ++col, ++i, ++entry) {
        if (*entry == 0) continue;
        const int to = col + step.cols;
        const int wrapped = to < 0 ? stencil.cols - 1 : to == stencil.cols ? 0 : to;
        visit(i, static_cast<Index>(start + wrapped), *entry);
      }
    }
  });
}

SymmetricMatrix listed(const Stencil& stencil);

// The rows of a connected part of one layer that can be shifted as a whole at no cost, so that the
// matrix is singular; or none.
std::vector<Index> floating_part(const Stencil& stencil);

}  // namespace sepset::sparse
